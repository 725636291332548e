FROM rsistore-base
WORKDIR /app/notes
RUN mkdir a b && echo oats >a/list && echo oats >b/copy && echo oats >c && echo rice >b/list \
    && echo salt >a/todo && echo salt >b/todo
