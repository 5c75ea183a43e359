#include "io/npy.h"

#include "io/input.h"
#include "util/bytes.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = sizeof MAGIC - 1, NATIVE_ORDER = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<' };

typedef struct {
    char kind; /* 'i', 'u' or 'f' */
    size_t n_bytes;
    bool big_endian, by_column;
} layout;

static double from_half(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent == 31 ? NAN : exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static double load_value(const char *bytes, const layout *type)
{
    uint64_t bits = number_at(bytes, type->n_bytes, type->big_endian), sign = (uint64_t)1 << (8 * type->n_bytes - 1);
    if (type->kind == 'f') return type->n_bytes == 2 ? from_half(bits) : float_from_bits(bits, type->n_bytes);
    return type->kind == 'i' ? (double)(int64_t)((bits ^ sign) - sign) : (double)bits;
}

/* Where a key's value starts in the header, a Python dictionary; "" if it has no such key. */
static const char *value_of(const char *header, const char *key)
{
    const char *found = strstr(header, key), *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static motet_status parse_type(const char *header, layout *type, motet_error *err)
{
    const char *descr = value_of(header, "descr"), *order = value_of(header, "fortran_order");
    char endian[2], kind[2], size[2], quote[2];
    if (sscanf(descr, "%*1['\"]%1[<>|=]%1[iuf]%1[1248]%1['\"]", endian, kind, size, quote) != 4 ||
        (kind[0] == 'f' && size[0] == '1'))
        return REFUSE(err, "its type, %.*s, is not a plain integer or float", (int)strcspn(descr, ","), descr);
    *type = (layout){.kind = kind[0],
                     .n_bytes = (size_t)(size[0] - '0'),
                     .big_endian = (endian[0] == '=' ? NATIVE_ORDER : endian[0]) == '>',
                     .by_column = strncmp(order, "True", 4) == 0};
    return type->by_column || strncmp(order, "False", 5) == 0 ? MOTET_OK : REFUSE(err, "its header is damaged");
}

static motet_status parse_shape(const char *header, npy_matrix *matrix, motet_error *err)
{
    const char *at = value_of(header, "shape");
    matrix->n_rows = matrix->n_columns = 1;
    if (*at++ != '(') return REFUSE(err, "its header is damaged");
    while (isdigit((unsigned char)*at)) {
        if (matrix->n_rows != 1) return REFUSE(err, "it has more than two axes");
        char *end;
        matrix->n_rows = matrix->n_columns;
        matrix->n_columns = strtoull(at, &end, 10);
        at = end + strspn(end, "L, ");
    }
    return *at == ')' ? MOTET_OK : REFUSE(err, "its header is damaged");
}

static motet_status load_values(const char *bytes, size_t n_bytes, const layout *type, npy_matrix *matrix,
                                motet_error *err)
{
    size_t n_rows = matrix->n_rows, n_columns = matrix->n_columns;
    if (!n_rows || !n_columns) return REFUSE(err, "it holds no values");
    if (n_bytes / type->n_bytes / n_rows < n_columns)
        return REFUSE(err, "it is too short for its shape, [%zu, %zu]; was it copied whole?", n_rows, n_columns);
    matrix->is_integer = type->kind != 'f';
    matrix->values = zeroed(n_rows * n_columns, sizeof *matrix->values);
    for (size_t i = 0; i < n_rows * n_columns; i++) {
        size_t stored_at = type->by_column ? i : i % n_rows * n_columns + i / n_rows;
        matrix->values[i] = load_value(bytes + stored_at * type->n_bytes, type);
    }
    return MOTET_OK;
}

motet_status npy_parse(const char *bytes, size_t n_bytes, npy_matrix *matrix, motet_error *err)
{
    *matrix = (npy_matrix){0};
    if (n_bytes < MAGIC_BYTES + 6 || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
        return REFUSE(err, "it is not a .npy file; write it with numpy.save");
    int version = (uint8_t)bytes[MAGIC_BYTES];
    if (version < 1 || version > 3) return REFUSE(err, "it is in version %d of the .npy format, not 1 to 3", version);
    size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes;
    size_t length = little_at(bytes + MAGIC_BYTES + 2, length_bytes);
    if (length > n_bytes - start) return REFUSE(err, "its header is cut short; was it copied whole?");

    char *header = allocated(strndup(bytes + start, length));
    layout type;
    motet_status status = parse_type(header, &type, err);
    if (status == MOTET_OK) status = parse_shape(header, matrix, err);
    if (status == MOTET_OK) status = load_values(bytes + start + length, n_bytes - start - length, &type, matrix, err);
    free(header);
    return status;
}

motet_status npy_read(const char *path, npy_matrix *matrix, motet_error *err)
{
    char *bytes;
    size_t n_bytes;
    *matrix = (npy_matrix){0};
    TRY(input_read(path, &bytes, &n_bytes, err));
    motet_status status = npy_parse(bytes, n_bytes, matrix, err);
    if (status != MOTET_OK) error_prefix(err, "%s", input_name(path));
    free(bytes);
    return status;
}

void npy_header(size_t n_rows, size_t n_columns, char header[NPY_HEADER_BYTES])
{
    enum { LENGTH = NPY_HEADER_BYTES - MAGIC_BYTES - 4 };
    int used = snprintf(header, NPY_HEADER_BYTES,
                        MAGIC "%c%c%c%c{'descr': '%ci4', 'fortran_order': True, 'shape': (%zu, %zu), }", 1, 0, LENGTH,
                        0, NATIVE_ORDER, n_rows, n_columns);
    memset(header + used, ' ', (size_t)(NPY_HEADER_BYTES - used));
    header[NPY_HEADER_BYTES - 1] = '\n';
}
