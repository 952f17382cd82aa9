#include "server/state/record.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>

#include "base/error.h"
#include "base/hash.h"
#include "server/file.h"
#include "tierce.h"

enum { VERSION = 1, CHECKSUM_SIZE = 8, FIXED_SIZE = CHECKSUM_SIZE + 4, MAX_FILE = 64 << 20 };

static const char header[RECORDS_HEADER_SIZE] = {'T', 'I', 'E', 'R', 'C', 'E', VERSION, 0};

static uint64_t checksum(const char *record, size_t size) {
    return htole64(hash_bytes(record + CHECKSUM_SIZE, size - CHECKSUM_SIZE, 0));
}

void records_begin(struct buffer *file) {
    buffer_append(file, header, sizeof header);
}

void records_add(struct buffer *file, const struct journal_record *record) {
    size_t start = file->size;
    size_t name_size = strlen(record->name);
    assert(name_size <= UINT8_MAX && record->data.size <= UINT16_MAX);
    uint8_t fixed[FIXED_SIZE] = {[CHECKSUM_SIZE] = (uint8_t)record->kind,
                                 (uint8_t)name_size,
                                 (uint8_t)record->data.size,
                                 (uint8_t)(record->data.size >> 8)};
    if (!buffer_reserve(file, sizeof fixed + name_size + 1 + record->data.size))
        return;
    buffer_append(file, fixed, sizeof fixed);
    buffer_append(file, record->name, name_size + 1);
    buffer_append(file, record->data.data, record->data.size);
    uint64_t sum = checksum(file->data + start, file->size - start);
    memcpy(file->data + start, &sum, sizeof sum);
}

int records_load(int folder, const char *name, struct buffer *file) {
    int error = file_read(folder, name, MAX_FILE, file);
    if (error && error != ENOENT)
        return tierce__fail(TIERCE_ESYSTEM, "cannot read %s: %s", name, strerror(error));
    if (!file->size)
        records_begin(file);
    if (file->failed)
        return tierce__out_of_memory();
    if (file->size < sizeof header || memcmp(file->data, header, sizeof header - 2) != 0)
        return tierce__fail(TIERCE_EINVAL, "%s is not a file of Tierce's", name);
    const uint8_t *version = (const uint8_t *)file->data + sizeof header - 2;
    if (memcmp(file->data, header, sizeof header) != 0)
        return tierce__fail(TIERCE_EINVAL, "%s has format %d, and this release reads format %d",
                            name, version[0] | version[1] << 8, VERSION);
    return TIERCE_OK;
}

bool records_next(struct record_reader *reader, struct journal_record *record) {
    const struct buffer *file = reader->file;
    size_t start = reader->at ? reader->at : RECORDS_HEADER_SIZE;
    /* After a bad record, looks at each later byte for a good one. */
    for (size_t at = start; at + FIXED_SIZE < file->size; at++) {
        const char *bytes = file->data + at;
        const uint8_t *fields = (const uint8_t *)bytes + CHECKSUM_SIZE;
        size_t name_size = fields[1];
        size_t data_size = fields[2] | (size_t)fields[3] << 8;
        size_t size = FIXED_SIZE + name_size + 1 + data_size;
        bool possible = name_size <= TIERCE_MAX_NAME && data_size <= TIERCE_MAX_ID;
        if (!fields[0] || (possible && size > file->size - at))
            continue;
        uint64_t sum = possible ? checksum(bytes, size) : 0;
        if (!possible || memcmp(bytes, &sum, sizeof sum) != 0 || bytes[FIXED_SIZE + name_size]) {
            reader->damaged |= at == start;
            continue;
        }
        reader->damaged |= at != start;
        /* What is found by searching may be part of an id, and reach over a true record. */
        reader->at = at + (reader->damaged ? 1 : size);
        *record = (struct journal_record){
            (enum record_kind)fields[0], bytes + FIXED_SIZE, {bytes + size - data_size, data_size}};
        return true;
    }
    reader->at = file->size;
    return false;
}
