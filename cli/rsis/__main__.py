from rsis.main import main

main()
