#include "serve/kept/conversations.h"

#include "util/base64.h"

#include <stdlib.h>

enum { ROW_BYTES = 256 };

motet_status reply_save(store *kept, const spoken_reply *reply, const char *identity, motet_error *err)
{
    json_t *record = base64_encode(reply->record.bytes, reply->record.n_bytes);
    size_t n_bytes = ROW_BYTES + reply->transcript.n_bytes + json_string_length(record);
    return store_query(kept,
                       "INSERT INTO replies (id, conversation, created, bytes, identity, transcript, record) VALUES "
                       "(?, ?, ?, ?, ?, ?, ?)",
                       json_pack("[ssfIsoo]", reply->id, reply->conversation, store_now(), (json_int_t)n_bytes,
                                 identity, text_to_json(buffer_text(&reply->transcript)), record),
                       NULL, err);
}

motet_status reply_load(store *kept, const char *id, const char *identity, spoken_reply *reply, motet_error *err)
{
    json_t *row;
    *reply = (spoken_reply){0};
    TRY(store_query_one(kept, "SELECT * FROM replies WHERE id = ?", json_pack("[s]", id), &row, err));
    if (!row) return MOTET_DONE;
    reply->conversation = format_text("%s", member_text(row, "conversation"));
    buffer_print(&reply->transcript, "%s", member_text(row, "transcript"));
    if (same_text(member_text(row, "identity"), identity) && !base64_decode(member_text(row, "record"), &reply->record))
        buffer_free(&reply->record);
    json_decref(row);
    return MOTET_OK;
}

void reply_free(spoken_reply *reply)
{
    free(reply->id);
    free(reply->conversation);
    buffer_free(&reply->transcript);
    buffer_free(&reply->record);
    *reply = (spoken_reply){0};
}

motet_status conversations_list(store *kept, const char *after, size_t limit, json_t **list, motet_error *err)
{
    json_t *row;
    size_t i;
    TRY(store_query(kept,
                    "SELECT conversation AS id, 'conversation' AS object, CAST(min(created) AS INTEGER) AS created_at, "
                    "max(created) AS expires_at, count(*) AS replies FROM replies GROUP BY conversation "
                    "HAVING ?1 IS NULL OR expires_at < (SELECT max(created) FROM replies WHERE conversation = ?1) "
                    "ORDER BY expires_at DESC LIMIT ?2",
                    json_pack("[s?I]", after, (json_int_t)limit), list, err));
    json_array_foreach (*list, i, row)
        json_object_set_new(row, "expires_at", store_expiry(kept, member_number(row, "expires_at")));
    return MOTET_OK;
}

motet_status conversation_delete(store *kept, const char *id, problem *p)
{
    json_t *row;
    TRY(store_query_one(
        kept,
        "DELETE FROM replies WHERE conversation IN (?1, (SELECT conversation FROM replies WHERE id = ?1)) RETURNING id",
        json_pack("[o]", text_to_json(id)), &row, &p->error));
    bool was_there = row;
    if (was_there) store_erase_traces(kept);
    json_decref(row);
    return was_there ? MOTET_OK
                     : FAULT(p, FAULT_NOT_FOUND,
                             "there is no conversation with that id; it may have expired or been deleted");
}
