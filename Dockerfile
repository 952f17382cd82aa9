# The sidecar. docs/install.md shows how to run it.
FROM debian:12-slim AS build
COPY . /tierce
RUN /tierce/dev package deb

FROM debian:12-slim
COPY --from=build /tierce/build-package/tierce_*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /tmp/tierce_*.deb \
    && rm -rf /var/lib/apt/lists/* /tmp/*.deb \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/tierce
USER 10001:10001
VOLUME /var/lib/tierce
WORKDIR /etc/tierce
EXPOSE 6380
ENTRYPOINT ["tierce"]
CMD ["serve"]
