# From the top of the repository: docker build -f deploy/Dockerfile -t ramify .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# A new volume takes the owner of the directory that it covers.
RUN CGO_ENABLED=0 go build -trimpath -o /out/ramify ./cmd/ramify && mkdir -p /empty

FROM scratch
COPY --from=build /out/ramify /usr/local/bin/ramify
COPY --from=build --chown=65532:65532 /empty /var/lib/ramify
COPY --from=build --chown=65532:65532 /empty /tokens
USER 65532:65532
ENV RAMIFY_DATA=/var/lib/ramify/data
ENV RAMIFY_LISTEN=0.0.0.0:7420
ENV RAMIFY_HTTP=0.0.0.0:8420
EXPOSE 7420/udp 7420/tcp 8420/tcp
ENTRYPOINT ["/usr/local/bin/ramify"]
CMD ["serve"]
