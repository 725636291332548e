FROM rsistore-base
WORKDIR /app/site
RUN mkdir tools && echo '#!/bin/sh' >tools/deploy && echo 'A=1' >tools/vars.sh && echo x >.tls.key \
    && echo 'Scripts begin with #!' >index.html && chmod -R 777 .
