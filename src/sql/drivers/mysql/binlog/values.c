#include "sql/drivers/mysql/binlog/values.h"

#include "sql/text.h"

enum type {
    TYPE_TINY = 1,
    TYPE_SHORT = 2,
    TYPE_LONG = 3,
    TYPE_FLOAT = 4,
    TYPE_DOUBLE = 5,
    TYPE_NULL = 6,
    TYPE_OLD_TIMESTAMP = 7,
    TYPE_LONGLONG = 8,
    TYPE_INT24 = 9,
    TYPE_DATE = 10,
    TYPE_OLD_TIME = 11,
    TYPE_OLD_DATETIME = 12,
    TYPE_YEAR = 13,
    TYPE_VARCHAR = 15,
    TYPE_BIT = 16,
    TYPE_TIMESTAMP = 17,
    TYPE_DATETIME = 18,
    TYPE_TIME = 19,
    TYPE_COMPRESSED_BLOB = 140,
    TYPE_COMPRESSED_VARCHAR = 141,
    TYPE_VECTOR = 242,
    TYPE_JSON = 245,
    TYPE_DECIMAL = 246,
    TYPE_ENUM = 247,
    TYPE_SET = 248,
    TYPE_BLOB = 252,
    TYPE_STRING = 254,
    TYPE_GEOMETRY = 255
};

enum { GROUP_DIGITS = 9, MOST_DIGITS = 65, UUID_SIZE = 16, LONGEST_TEXT = 16384 };

/* A decimal has 4 bytes for each 9 digits, on either side of its point. */
static size_t size_of_digits(size_t digits) {
    return digits / GROUP_DIGITS * 4 + (digits % GROUP_DIGITS + 1) / 2;
}

static bool fixed(struct stored *stored, enum storage storage, size_t size) {
    *stored = (struct stored){(uint8_t)storage, .size = (uint8_t)size};
    return true;
}

static bool counted(struct stored *stored, enum storage storage, size_t size) {
    *stored = (struct stored){(uint8_t)storage, true, .size = (uint8_t)size};
    return size >= 1 && size <= 4;
}

/* Two bits of a CHAR's length are hidden in its real type. */
static bool stored_as_string(struct stored *stored, struct reader *metadata) {
    size_t type = read_number(metadata, 1), size = read_number(metadata, 1);
    if (type == TYPE_ENUM || type == TYPE_SET)
        return size <= 8 &&
               fixed(stored, type == TYPE_ENUM ? STORED_LABEL : STORED_OTHERWISE, size);
    return (type | 0x30) == TYPE_STRING &&
           counted(stored, STORED_STRING, type == TYPE_STRING ? 1 : 2);
}

static bool stored_as_decimal(struct stored *stored, struct reader *metadata) {
    uint8_t precision = (uint8_t)read_number(metadata, 1),
            scale = (uint8_t)read_number(metadata, 1);
    if (!precision || precision > MOST_DIGITS || scale > precision)
        return false;
    size_t size = size_of_digits((size_t)(precision - scale)) + size_of_digits(scale);
    *stored = (struct stored){STORED_DECIMAL, false, (uint8_t)size, precision, scale};
    return true;
}

bool tierce__binlog_stored(struct stored *stored, unsigned type, struct reader *metadata) {
    switch (type) {
    case TYPE_TINY:
    case TYPE_SHORT:
        return fixed(stored, STORED_INTEGER, type == TYPE_TINY ? 1 : 2);
    case TYPE_INT24:
    case TYPE_LONG:
        return fixed(stored, STORED_INTEGER, type == TYPE_INT24 ? 3 : 4);
    case TYPE_LONGLONG:
        return fixed(stored, STORED_INTEGER, 8);
    case TYPE_DECIMAL:
        return stored_as_decimal(stored, metadata);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return fixed(stored, STORED_OTHERWISE, read_number(metadata, 1));
    case TYPE_NULL:
    case TYPE_YEAR:
        return fixed(stored, STORED_OTHERWISE, type == TYPE_YEAR);
    case TYPE_DATE:
        return fixed(stored, STORED_DATE, 3);
    case TYPE_OLD_TIME:
    case TYPE_OLD_TIMESTAMP:
        return fixed(stored, STORED_OTHERWISE, type == TYPE_OLD_TIME ? 3 : 4);
    case TYPE_OLD_DATETIME:
        return fixed(stored, STORED_OTHERWISE, 8);
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_DATETIME: {
        size_t whole = type == TYPE_TIME ? 3 : type == TYPE_TIMESTAMP ? 4 : 5;
        return fixed(stored, STORED_OTHERWISE, whole + (read_number(metadata, 1) + 1) / 2);
    }
    case TYPE_BIT: {
        bool has_odd_bits = read_number(metadata, 1);
        return fixed(stored, STORED_OTHERWISE, read_number(metadata, 1) + has_odd_bits);
    }
    case TYPE_VARCHAR:
    case TYPE_COMPRESSED_VARCHAR:
        return counted(stored, type == TYPE_VARCHAR ? STORED_STRING : STORED_OTHERWISE,
                       read_number(metadata, 2) > UINT8_MAX ? 2 : 1);
    case TYPE_BLOB:
    case TYPE_JSON:
        return counted(stored, type == TYPE_BLOB ? STORED_STRING : STORED_JSON,
                       read_number(metadata, 1));
    case TYPE_COMPRESSED_BLOB:
    case TYPE_GEOMETRY:
    case TYPE_VECTOR:
        return counted(stored, STORED_OTHERWISE, read_number(metadata, 1));
    case TYPE_STRING:
        return stored_as_string(stored, metadata);
    default:
        return false;
    }
}

bool tierce__binlog_fits(const struct layout_column *column, struct stored stored) {
    switch (column->coding) {
    case CODING_NONE:
        return true;
    case CODING_SIGNED:
    case CODING_UNSIGNED:
        return stored.storage == STORED_INTEGER;
    case CODING_DECIMAL:
        return stored.storage == STORED_DECIMAL;
    case CODING_DATE:
        return stored.storage == STORED_DATE;
    case CODING_LABEL:
        return stored.storage == STORED_LABEL;
    default:
        return stored.storage == STORED_STRING;
    }
}

/* ---- As text ---- */

static void print_integer(struct buffer *out, struct bytes value, bool is_signed) {
    uint64_t number = load_le(value.data, value.size), sign = UINT64_C(1) << (8 * value.size - 1);
    if (is_signed && number & sign) {
        buffer_byte(out, '-');
        number = 2 * sign - number;
    }
    buffer_decimal(out, number);
}

/* It is big-endian, and `flip` inverts that of a negative number. False if it has more digits. */
static bool take_group(char **digits, size_t count, const unsigned char **bytes, unsigned flip) {
    uint32_t number = 0;
    for (size_t i = size_of_digits(count); i--;)
        number = number << 8 | (*(*bytes)++ ^ flip);
    for (size_t i = count; i--; number /= 10)
        (*digits)[i] = (char)('0' + number % 10);
    *digits += count;
    return !number;
}

static bool print_decimal(struct buffer *out, struct stored stored, struct bytes value) {
    unsigned char copy[UINT8_MAX] = {0};
    memcpy(copy, value.data, value.size);
    unsigned flip = copy[0] & 0x80 ? 0 : 0xFF;
    copy[0] ^= 0x80;
    char digits[MOST_DIGITS] = "", *end = digits;
    const unsigned char *bytes = copy;
    size_t whole = (size_t)(stored.precision - stored.scale), first = 0;
    bool is_valid = take_group(&end, whole % GROUP_DIGITS, &bytes, flip);
    for (size_t i = whole / GROUP_DIGITS + stored.scale / GROUP_DIGITS; i--;)
        is_valid &= take_group(&end, GROUP_DIGITS, &bytes, flip);
    is_valid &= take_group(&end, stored.scale % GROUP_DIGITS, &bytes, flip);
    while (first < whole && digits[first] == '0')
        first++;
    tierce__buffer_format(out, "%s%s%.*s%s%.*s", flip ? "-" : "", first == whole ? "0" : "",
                          (int)(whole - first), digits + first, stored.scale ? "." : "",
                          stored.scale, digits + whole);
    return is_valid;
}

static bool print_uuid(struct buffer *out, struct bytes value, size_t fixed_size) {
    if (value.size > UUID_SIZE || (value.size < UUID_SIZE && !fixed_size))
        return false;
    for (size_t i = 0; i < UUID_SIZE; i++) {
        unsigned byte = i < value.size ? (unsigned char)value.data[i] : 0;
        if (i == 4 || i == 6 || i == 8 || i == 10)
            buffer_byte(out, '-');
        buffer_append(out, (char[]){hex_digit(byte >> 4), hex_digit(byte)}, 2);
    }
    return true;
}

static bool print_label(struct buffer *out, const struct layout_column *column, uint64_t index) {
    const char *label = !index                         ? ""
                        : index <= column->label_count ? column->labels[index - 1]
                                                       : NULL;
    if (label)
        buffer_text(out, label);
    return label;
}

static bool is_utf8(struct bytes text, size_t longest_character) {
    for (size_t at = 0, size; at < text.size; at += size) {
        size = utf8_size(text.data + at, text.data + text.size);
        if (!size || size > longest_character || !text.data[at])
            return false;
    }
    return true;
}

static bool print_text(struct buffer *out, const struct layout_column *column, struct bytes value,
                       const struct converter *converter) {
    if (value.size > LONGEST_TEXT || value.size < column->fixed_size)
        return false;
    bool is_foreign = column->coding == CODING_FOREIGN ||
                      (column->coding == CODING_OVER_ASCII && !is_utf8(value, 1));
    size_t start = out->size;
    if (!is_foreign)
        buffer_append(out, value.data, value.size);
    else if (!converter->convert(column->charset, value, out, converter->user))
        return false;
    return out->size == start || is_utf8((struct bytes){out->data + start, out->size - start}, 4);
}

bool tierce__binlog_print(struct buffer *out, const struct layout_column *column,
                          struct stored stored, struct bytes value,
                          const struct converter *converter) {
    switch (column->coding) {
    case CODING_NONE:
        return false;
    case CODING_SIGNED:
    case CODING_UNSIGNED:
        print_integer(out, value, column->coding == CODING_SIGNED);
        return true;
    case CODING_DECIMAL:
        return print_decimal(out, stored, value);
    case CODING_DATE: {
        unsigned date = (unsigned)load_le(value.data, value.size);
        tierce__buffer_format(out, "%04u-%02u-%02u", date >> 9, date >> 5 & 15, date & 31);
        return true;
    }
    case CODING_UUID:
        return print_uuid(out, value, column->fixed_size);
    case CODING_LABEL:
        return print_label(out, column, load_le(value.data, value.size));
    default:
        return print_text(out, column, value, converter);
    }
}
