#include "weights/gguf_keys.h"

static enum gguf_type find(const struct gguf_context *gguf, const char *key, int64_t *id)
{
    *id = gguf ? gguf_find_key(gguf, key) : -1;
    return *id < 0 ? GGUF_TYPE_COUNT : gguf_get_kv_type(gguf, *id);
}

bool motet_gguf_integer(const struct gguf_context *gguf, const char *key, int64_t *value)
{
    int64_t id;
    switch (find(gguf, key, &id)) {
    case GGUF_TYPE_BOOL: *value = *(const uint8_t *)gguf_get_val_data(gguf, id) != 0; return true;
    case GGUF_TYPE_UINT8: *value = gguf_get_val_u8(gguf, id); return true;
    case GGUF_TYPE_INT8: *value = (int64_t)gguf_get_val_i8(gguf, id); return true;
    case GGUF_TYPE_UINT16: *value = gguf_get_val_u16(gguf, id); return true;
    case GGUF_TYPE_INT16: *value = gguf_get_val_i16(gguf, id); return true;
    case GGUF_TYPE_UINT32: *value = gguf_get_val_u32(gguf, id); return true;
    case GGUF_TYPE_INT32: *value = gguf_get_val_i32(gguf, id); return true;
    case GGUF_TYPE_UINT64: *value = (int64_t)gguf_get_val_u64(gguf, id); return true;
    case GGUF_TYPE_INT64: *value = gguf_get_val_i64(gguf, id); return true;
    default: return false;
    }
}

bool motet_gguf_number(const struct gguf_context *gguf, const char *key, double *value)
{
    int64_t id, whole;
    enum gguf_type type = find(gguf, key, &id);
    if (type == GGUF_TYPE_FLOAT32) *value = gguf_get_val_f32(gguf, id);
    else if (type == GGUF_TYPE_FLOAT64) *value = gguf_get_val_f64(gguf, id);
    else if (motet_gguf_integer(gguf, key, &whole)) *value = (double)whole;
    else return false;
    return true;
}

const char *motet_gguf_string(const struct gguf_context *gguf, const char *key)
{
    int64_t id;
    return find(gguf, key, &id) == GGUF_TYPE_STRING ? gguf_get_val_str(gguf, id) : NULL;
}

static bool find_array(const struct gguf_context *gguf, const char *key, enum gguf_type type, int64_t *key_id,
                       size_t *count)
{
    int64_t id;
    if (find(gguf, key, &id) != GGUF_TYPE_ARRAY || gguf_get_arr_type(gguf, id) != type) return false;
    *key_id = id;
    *count = gguf_get_arr_n(gguf, id);
    return true;
}

bool motet_gguf_strings(const struct gguf_context *gguf, const char *key, int64_t *key_id, size_t *count)
{
    return find_array(gguf, key, GGUF_TYPE_STRING, key_id, count);
}

const void *motet_gguf_array(const struct gguf_context *gguf, const char *key, enum gguf_type type, size_t *count)
{
    int64_t id;
    return find_array(gguf, key, type, &id, count) ? gguf_get_arr_data(gguf, id) : NULL;
}
