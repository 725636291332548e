FROM rsistore-base
WORKDIR /app/photos
RUN mkdir "Summer Trip" && echo 1 >"Old Mill.JPG" && echo 2 >"-Draft 2.png" && echo 3 >"Summer Trip/Day One.jpg"
