#include "hub/settings.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { DEFAULT_STALL_SECONDS = 30, MAX_TOKEN_BYTES = 4096 };

/* The first of them that is set and not empty, or NULL. */
#define VARIABLE(...) first_set((const char *const[]){__VA_ARGS__, NULL})

static const char *first_set(const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value) return value;
    }
    return NULL;
}

static bool is_true(const char *value)
{
    return value && (same_text(value, "1") || !strcasecmp(value, "on") || !strcasecmp(value, "yes") ||
                     !strcasecmp(value, "true"));
}

/* The path that is `given`, else `name` in `folder`. A leading ~ stays if there is no home. Yours. */
static char *choose_path(const char *given, const char *folder, const char *name)
{
    char *path = given ? allocated(strdup(given)) : format_text("%s/%s", folder, name);
    if (path[0] != '~' || (path[1] && path[1] != '/')) return path;
    const char *home = VARIABLE("HOME");
    const struct passwd *user = home ? NULL : getpwuid(getuid());
    char *expanded = format_text("%s%s", home ? home : user ? user->pw_dir : "~", path + 1);
    free(path);
    return expanded;
}

/* The first word, so that nothing in it can end a header. */
static char *read_token(const char *hub_home)
{
    if (is_true(VARIABLE("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return NULL;
    char stored[MAX_TOKEN_BYTES] = "";
    const char *text = VARIABLE("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (!text) {
        char *path = choose_path(VARIABLE("HF_TOKEN_PATH"), hub_home, "token");
        FILE *file = fopen(path, "re");
        free(path);
        if (!file) return NULL;
        stored[fread(stored, 1, sizeof stored - 1, file)] = '\0';
        fclose(file);
        text = stored;
    }
    text += strspn(text, " \t\r\n");
    return *text ? allocated(strndup(text, strcspn(text, " \t\r\n"))) : NULL;
}

motet_status hub_settings_read(hub_settings *settings, motet_error *err)
{
    const char *caches = VARIABLE("XDG_CACHE_HOME"), *endpoint = VARIABLE("HF_ENDPOINT");
    const char *timeout = VARIABLE("HF_HUB_DOWNLOAD_TIMEOUT");
    char *hub_home = choose_path(VARIABLE("HF_HOME"), caches ? caches : "~/.cache", "huggingface");
    *settings = (hub_settings){
        .cache = choose_path(VARIABLE("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), hub_home, "hub"),
        .endpoint = allocated(strdup(endpoint ? endpoint : "https://huggingface.co")),
        .token = read_token(hub_home),
        .ca_file = VARIABLE("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
        .ca_folder = VARIABLE("SSL_CERT_DIR"),
        .stall_seconds = timeout ? strtod(timeout, NULL) : DEFAULT_STALL_SECONDS,
        .offline = is_true(VARIABLE("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")),
    };
    free(hub_home);
    while (ends_with(settings->endpoint, "/")) settings->endpoint[strlen(settings->endpoint) - 1] = '\0';

    if (settings->cache[0] == '~') return REFUSE(err, "there is no home folder to keep models in; set HF_HOME");
    if (strncmp(settings->endpoint, "https://", 8) != 0 && strncmp(settings->endpoint, "http://", 7) != 0)
        return REFUSE(err, "HF_ENDPOINT must start with https:// or http://");
    if (!(settings->stall_seconds > 0))
        return REFUSE(err, "HF_HUB_DOWNLOAD_TIMEOUT must be a number of seconds above 0");
    return MOTET_OK;
}

void hub_settings_free(hub_settings *settings)
{
    free(settings->cache);
    free(settings->endpoint);
    free(settings->token);
}
