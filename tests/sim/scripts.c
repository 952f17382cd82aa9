/* EVAL and EVALSHA for the fake Redis. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <lauxlib.h>
#include <lualib.h>
#include <openssl/sha.h>

#include "fake.h"

enum {
    MOST_SCRIPTS = 64,
    MOST_WORDS = 8000,
    /* what Lua can unpack */ NUMBER_SIZE = 32,
    GRAIN = 16,
    MOST_GRAINS = 32
};

struct script {
    struct buffer text;
    char digest[2 * SHA_DIGEST_LENGTH + 1];
    int function;
};

struct interpreter {
    lua_State *lua;
    struct script scripts[MOST_SCRIPTS];
    size_t count;
    const char *removed;
    bool has_cut;
    struct fake *fake; /* whose script is running */
    struct buffer reply;
    void *spare_blocks[MOST_GRAINS];
};

/* Turns one reply into a Lua value, and returns its end. */
static const char *push_reply(lua_State *lua, const char *at) {
    char type = *at++;
    const char *end = rawmemchr(at, '\r');
    uint64_t number;
    bytes_to_number((struct bytes){at, (size_t)(end - at)}, &number);
    if (type == '+' || type == '-') {
        lua_createtable(lua, 0, 1);
        lua_pushlstring(lua, at, (size_t)(end - at));
        lua_setfield(lua, -2, type == '+' ? "ok" : "err");
    } else if (type == ':') {
        lua_pushnumber(lua, (lua_Number)number);
    } else if (*at == '-') {
        lua_pushboolean(lua, false);
    } else if (type == '$') {
        lua_pushlstring(lua, end + 2, number);
        end += number + 2;
    } else {
        lua_createtable(lua, (int)number, 0);
        for (int i = 1; i <= (int)number; i++) {
            end = push_reply(lua, end + 2) - 2;
            lua_rawseti(lua, -2, i);
        }
    }
    return end + 2;
}

static struct bytes take_word(lua_State *lua, int index, char room[NUMBER_SIZE]) {
    struct bytes word;
    if (lua_type(lua, index) != LUA_TNUMBER) {
        word.data = luaL_checklstring(lua, index, &word.size);
        return word;
    }
    double number = lua_tonumber(lua, index);
    if (number < 0 || number >= 1e17 || number != (double)(uint64_t)number)
        return (struct bytes){room, (size_t)snprintf(room, NUMBER_SIZE, "%.17g", number)};
    word.data = decimal_before(room + NUMBER_SIZE, (uint64_t)number);
    word.size = (size_t)(room + NUMBER_SIZE - word.data);
    return word;
}

/* redis.call if its second upvalue is true, else redis.pcall. */
static int call_redis(lua_State *lua) {
    struct interpreter *interpreter = lua_touserdata(lua, lua_upvalueindex(1));
    static struct bytes words[MOST_WORDS];
    static char numbers[MOST_WORDS][NUMBER_SIZE];
    int count = lua_gettop(lua);
    luaL_argcheck(lua, count > 0 && count <= MOST_WORDS, count, "too few or too many words");
    for (int i = 0; i < count; i++)
        words[i] = take_word(lua, i + 1, numbers[i]);
    interpreter->reply.size = 0;
    fake_run(interpreter->fake, (struct command){words, (size_t)count}, &interpreter->reply);
    push_reply(lua, interpreter->reply.data);
    if (interpreter->reply.data[0] == '-' && lua_toboolean(lua, lua_upvalueindex(2)))
        return lua_error(lua);
    return 1;
}

static void write_value(lua_State *lua, struct buffer *out) {
    struct bytes text;
    int type = lua_type(lua, -1);
    if (type == LUA_TSTRING) {
        text.data = lua_tolstring(lua, -1, &text.size);
        resp_bytes(out, text);
    } else if (type == LUA_TNUMBER) {
        int64_t number = (int64_t)lua_tonumber(lua, -1);
        buffer_text(out, number < 0 ? ":-" : ":");
        buffer_decimal(out, (uint64_t)llabs(number));
        buffer_text(out, "\r\n");
    } else if (type == LUA_TTABLE) {
        lua_getfield(lua, -1, "err");
        if (lua_isstring(lua, -1)) {
            tierce__buffer_format(out, "-%s\r\n", lua_tostring(lua, -1));
            lua_pop(lua, 2);
            return;
        }
        lua_pop(lua, 1);
        int count = 0; /* up to the first nil */
        for (; lua_rawgeti(lua, -1, count + 1), !lua_isnil(lua, -1); count++)
            lua_pop(lua, 1);
        lua_pop(lua, 1);
        resp_array(out, (size_t)count);
        for (int i = 1; i <= count; i++) {
            lua_rawgeti(lua, -1, i);
            write_value(lua, out);
        }
    } else {
        buffer_text(out, lua_toboolean(lua, -1) ? ":1\r\n" : "$-1\r\n");
    }
    lua_pop(lua, 1);
}

static _Noreturn void script_is_broken(lua_State *lua) {
    fprintf(stderr, "a script is broken: %s\n", lua_tostring(lua, -1));
    abort();
}

static size_t find_script(const struct interpreter *interpreter, struct command command) {
    bool by_digest = word_is(command.words[0], "EVALSHA");
    size_t index = 0;
    for (; index < interpreter->count; index++) {
        const struct script *script = &interpreter->scripts[index];
        if (bytes_equal(command.words[1],
                        by_digest ? bytes_of(script->digest)
                                  : (struct bytes){script->text.data, script->text.size}))
            break;
    }
    return index;
}

struct bytes interpreter_text(const struct interpreter *interpreter, struct command command) {
    size_t index = find_script(interpreter, command);
    if (index == interpreter->count)
        return word_is(command.words[0], "EVAL") ? command.words[1] : bytes_of("");
    const struct buffer *text = &interpreter->scripts[index].text;
    return (struct bytes){text->data, text->size};
}

static void compile(struct interpreter *interpreter, struct bytes text) {
    struct script *script = &interpreter->scripts[interpreter->count++];
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)text.data, text.size, digest);
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(script->digest + 2 * i, 3, "%02x", digest[i]);
    buffer_append(&script->text, text.data, text.size);

    char *source = must(strndup(text.data, text.size));
    char *cut = interpreter->removed ? strstr(source, interpreter->removed) : NULL;
    if (cut)
        memset(cut, ' ', strlen(interpreter->removed));
    interpreter->has_cut |= cut != NULL;
    if (luaL_loadbuffer(interpreter->lua, source, text.size, "@user_script"))
        script_is_broken(interpreter->lua);
    script->function = luaL_ref(interpreter->lua, LUA_REGISTRYINDEX);
    free(source);
}

static void set_list(lua_State *lua, const char *name, const struct bytes *words, size_t count) {
    lua_createtable(lua, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushlstring(lua, words[i].data, words[i].size);
        lua_rawseti(lua, -2, (int)i + 1);
    }
    lua_setglobal(lua, name);
}

void fake_eval(struct fake *fake, struct command command, struct buffer *reply) {
    struct interpreter *interpreter = fake->interpreter;
    lua_State *lua = interpreter->lua;
    size_t index = find_script(interpreter, command);
    if (word_is(command.words[0], "EVALSHA") && !(fake->scripts_loaded >> index & 1)) {
        buffer_text(reply, "-NOSCRIPT No matching script. Please use EVAL.\r\n");
        return;
    }
    if (index == interpreter->count)
        compile(interpreter, command.words[1]);
    fake->scripts_loaded |= UINT64_C(1) << index;

    uint64_t keys;
    bytes_to_number(command.words[2], &keys);
    set_list(lua, "KEYS", command.words + 3, keys);
    set_list(lua, "ARGV", command.words + 3 + keys, command.count - 3 - keys);
    interpreter->fake = fake;
    fake->script_wrote = false;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, interpreter->scripts[index].function);
    if (!lua_pcall(lua, 0, 1, 0)) {
        write_value(lua, reply);
    } else if (lua_istable(lua, -1)) {
        lua_getfield(lua, -1, "err");
        tierce__buffer_format(reply, "-%s script: %s\r\n", lua_tostring(lua, -1),
                              interpreter->scripts[index].digest);
        lua_pop(lua, 2);
    } else {
        script_is_broken(lua);
    }
}

/* Lua frees in bursts, which malloc takes slowly, so small blocks are kept by size. */
static void *reallocate(void *owner, void *old, size_t old_size, size_t size) {
    void **spare = ((struct interpreter *)owner)->spare_blocks;
    size_t old_grains = (old_size + GRAIN - 1) / GRAIN, grains = (size + GRAIN - 1) / GRAIN;
    void *block = grains && grains < MOST_GRAINS ? spare[grains] : NULL;
    if (block)
        spare[grains] = *(void **)block;
    else if (grains)
        block = must(malloc(grains * GRAIN));
    if (old && block)
        memcpy(block, old, size < old_size ? size : old_size);
    if (old && old_grains < MOST_GRAINS) {
        *(void **)old = spare[old_grains];
        spare[old_grains] = old;
    } else {
        free(old);
    }
    return block;
}

struct interpreter *interpreter_new(const char *removed) {
    struct interpreter *interpreter = must(calloc(1, sizeof *interpreter));
    lua_State *lua = interpreter->lua = must(lua_newstate(reallocate, interpreter));
    interpreter->removed = removed;
    luaL_openlibs(lua);
    lua_gc(lua, LUA_GCSETPAUSE, 800);
    lua_newtable(lua);
    for (int raises = 0; raises < 2; raises++) {
        lua_pushlightuserdata(lua, interpreter);
        lua_pushboolean(lua, raises);
        lua_pushcclosure(lua, call_redis, 2);
        lua_setfield(lua, -2, raises ? "call" : "pcall");
    }
    lua_setglobal(lua, "redis");
    return interpreter;
}

void interpreter_free(struct interpreter *interpreter) {
    for (size_t i = 0; i < interpreter->count; i++)
        free(interpreter->scripts[i].text.data);
    lua_close(interpreter->lua);
    for (size_t grains = 0; grains < MOST_GRAINS; grains++)
        for (void *block; (block = interpreter->spare_blocks[grains]); free(block))
            interpreter->spare_blocks[grains] = *(void **)block;
    free(interpreter->reply.data);
    free(interpreter);
}

bool interpreter_has_cut(const struct interpreter *interpreter) {
    return interpreter->has_cut;
}
