"""Django's own tests of a cache back end, for its runtests.py. It is also their settings."""

import os

DATABASES = {name: {"ENGINE": "django.db.backends.sqlite3"} for name in ("default", "other")}
SECRET_KEY = "only for tests"
USE_TZ = False
CACHES = {
    "default": {
        "BACKEND": "tierce.django.TierceCache",
        "LOCATION": os.environ["REDIS_URL"],
        "OPTIONS": {"redis_timeout": "5s"},
    }
}


def load_tests(loader, *_):
    from cache.tests import BaseCacheTests, caches_setting_for_tests
    from django.test import TestCase, override_settings

    # Without these two aliases, the tests of culling skip themselves.
    caches = caches_setting_for_tests(base=CACHES["default"], exclude={"cull", "zero_cull"})

    @override_settings(CACHES=caches)
    class TierceCacheTests(BaseCacheTests, TestCase):
        pass

    return loader.loadTestsFromTestCase(TierceCacheTests)
