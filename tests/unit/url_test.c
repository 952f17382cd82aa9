#include "check.h"
#include "redis/deployment.h"

static struct url parsed(const char *text) {
    struct url url;
    if (tierce__url_parse(&url, bytes_of(text)) < 0)
        fail_msg("%s: %s", text, tierce_error());
    return url;
}

TEST(each_deployment_has_one_address) {
    const char *const cases[][2] = {
        {"redis://Cache", "redis://cache:6379"},
        {"REDIS://u:p@cache:6379/0?weight=2", "redis://cache:6379"},
        {"rediss://[::1]:7000/3", "rediss://[::1]:7000/3"},
        {"redis://cache/?db=3", "redis://cache:6379/3"},
        {"unix://:p@/run/my%20redis.sock?db=2", "unix:///run/my%20redis.sock?db=2"},
        {"redis+sentinel://a,b:1/main/1?sentinel_password=s",
         "redis+sentinel://a:26379,b:1/main/1"},
        {"rediss+cluster://a:1,b:2", "rediss+cluster://a:1,b:2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url = parsed(cases[i][0]);
        struct url again = parsed(cases[i][1]);
        assert_string_equal(url.address, cases[i][1]);
        assert_string_equal(again.address, cases[i][1]);
    }
}

TEST(credentials_are_percent_decoded) {
    struct url url =
        parsed("redis+sentinel://a%3Ab:p@ss%2F100%@h/m?sentinel_user=s&sentinel_password=%26");
    assert_string_equal(url.login.user, "a:b");
    assert_string_equal(url.login.password, "p@ss/100%");
    assert_string_equal(url.sentinel_login.user, "s");
    assert_string_equal(url.sentinel_login.password, "&");
}

TEST(a_wrong_url_says_why_and_hides_its_password) {
    const char *const cases[][2] = {
        {"cache:6379", "must start with"},
        {"redis://secret@cache", ":password@"},
        {"redis://:secret/x@cache", "percent-encode"},
        {"redis://:secret?x@cache", "percent-encode"},
        {"redis://:secret@cache:70000", "bad host or port"},
        {"redis://::1", "[::1]"},
        {"redis://", "bad host"},
        {"redis://:secret@a,b", "several hosts"},
        {"redis://:secret@cache/one", "not a number"},
        {"redis://cache?secret", "parameter"},
        {"redis://cache?weight=0", "weight"},
        {"redis://:secret%00@cache", "NUL"},
        {"redis+sentinel://a", "master's name"},
        {"redis+cluster://a/1", "only database 0"},
        {"unix://redis.sock", "absolute path"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        assert_int_equal(tierce__url_parse(&url, bytes_of(cases[i][0])), TIERCE_EINVAL);
        assert_error_says(cases[i][1]);
        assert_null(strstr(tierce_error(), "secret"));
    }
}

TEST(slots_follow_the_cluster_specification) {
    assert_int_equal(tierce__cluster_slot(bytes_of("123456789")), 0x31C3);
    assert_int_equal(tierce__cluster_slot(bytes_of("a{123456789}{b}")), 0x31C3);
    assert_int_not_equal(tierce__cluster_slot(bytes_of("{}{123456789}")), 0x31C3);
    assert_int_not_equal(tierce__cluster_slot(bytes_of("{123456789")), 0x31C3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_deployment_has_one_address),
        cmocka_unit_test(credentials_are_percent_decoded),
        cmocka_unit_test(a_wrong_url_says_why_and_hides_its_password),
        cmocka_unit_test(slots_follow_the_cluster_specification),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
