/* A Redis URL. Its address, which every node of a ring reads, leads to the same place and holds no
 * credentials. No message repeats any of the URL. */
#include "fuzz.h"
#include "redis/url.h"

static void check_address(const struct url *url) {
    struct url again;
    if (tierce__url_parse(&again, bytes_of(url->address)) < 0)
        REQUIRE(!"the address can be read");
    REQUIRE(!strcmp(again.address, url->address) && !strcmp(again.master, url->master));
    REQUIRE(again.topology == url->topology && again.tls == url->tls);
    REQUIRE(again.host_count == url->host_count && again.login.database == url->login.database);
    for (size_t i = 0; i < url->host_count; i++)
        REQUIRE(endpoint_equal(&again.hosts[i], &url->hosts[i]));
    REQUIRE(!again.login.user[0] && !again.login.password[0] && !again.sentinel_login.password[0]);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    struct url url;
    if (tierce__url_parse(&url, (struct bytes){data, size}) < 0) {
        REQUIRE(is_one_line(tierce_error()) && !strstr(tierce_error(), "s3cret"));
        return 0;
    }
    REQUIRE(url.host_count >= 1 && url.host_count <= MAX_URL_HOSTS);
    REQUIRE(url.weight >= 1 && url.weight <= MAX_WEIGHT);
    REQUIRE(is_one_line(url.name) && !strchr(url.name, ' ') && !strpbrk(url.address, " \n@"));
    check_address(&url);
    return 0;
}
