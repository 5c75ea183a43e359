#include "image/jpeg_trap.h"

#include "image/decoders.h"

#include <jerror.h>

void jpeg_trap_spring(j_common_ptr codec, const char *why)
{
    jpeg_trap *trap = (jpeg_trap *)codec->err;
    snprintf(trap->why, sizeof trap->why, "%s", why);
    longjmp(trap->escape, 1);
}

static void on_error(j_common_ptr codec)
{
    char why[JMSG_LENGTH_MAX];
    codec->err->format_message(codec, why);
    jpeg_trap_spring(codec, codec->err->msg_code == JWRN_JPEG_EOF ? CUT_SHORT : why);
}

/* After most warnings libjpeg goes on with grey. These few come from cameras whose pictures are whole. */
static void on_message(j_common_ptr codec, int level)
{
    int code = codec->err->msg_code;
    bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                    code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) on_error(codec);
}

struct jpeg_error_mgr *jpeg_trap_set(jpeg_trap *trap)
{
    jpeg_std_error(&trap->manager);
    trap->manager.error_exit = on_error;
    trap->manager.emit_message = on_message;
    return &trap->manager;
}
