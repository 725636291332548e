"""The `docker` sandbox, and the containers that Harbor tasks run in."""
