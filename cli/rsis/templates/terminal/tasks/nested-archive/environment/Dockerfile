FROM rsistore-base
WORKDIR /app
RUN echo marigold | gzip >inner && python3 -m zipfile -c middle inner && tar czf parcel middle && rm inner middle
