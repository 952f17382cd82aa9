#include "base/error.h"
#include "server/commands/commands.h"

void key_refuse(struct invocation *invocation, enum key_status status, struct bytes text) {
    char message[ERROR_SIZE];
    bool no_space = status == KEY_IN_NO_SPACE;
    snprintf(message, sizeof message,
             no_space ? "%s is in no space; a key reads <space>:<id>"
                      : "the id in %s is empty, too long, or not of its space's type or parts",
             tierce__quote(text.data, text.size).text);
    invocation_fail(invocation, no_space ? "NOSPACE" : "ERR", message);
}
