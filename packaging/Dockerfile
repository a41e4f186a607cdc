# From the repository's root:
#
#     docker build -f packaging/Dockerfile -t evenflow .
#     docker run --network host -v "$PWD/config.toml:/etc/evenflow/config.toml:ro" evenflow

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /evenflow ./cmd/evenflow

FROM scratch
COPY --from=build /evenflow /evenflow
COPY config.toml /etc/evenflow/config.toml
USER 65534:65534
ENTRYPOINT ["/evenflow"]
CMD ["run", "-c", "/etc/evenflow/config.toml"]
