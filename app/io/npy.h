/* NumPy's .npy files, for vectors and matrices of numbers. */
#pragma once

#include "util/util.h"

enum { NPY_HEADER_BYTES = 128 };

/* A vector has one row. */
typedef struct {
    size_t n_rows, n_columns;
    bool is_integer;
    double *values; /* Column after column, whatever the file's order. Yours. */
} npy_matrix;

/* Takes integers of any size and floats of 2, 4 or 8 bytes, in either byte order. Leading axes of length 1 are
 * dropped. Bytes after the values are ignored, as NumPy ignores them. */
motet_status npy_parse(const char *bytes, size_t n_bytes, npy_matrix *matrix, motet_error *err);
motet_status npy_read(const char *path, npy_matrix *matrix, motet_error *err);
/* For this machine's int32_t, column after column, so that a file can grow by appending and rewriting its header. */
void npy_header(size_t n_rows, size_t n_columns, char header[NPY_HEADER_BYTES]);
