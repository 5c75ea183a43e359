"""Picture files of every layout, including those that Pillow reads but cannot write."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

ORIENTATION = 0x112


def noise(*shape, below=256, seed=0):
    return np.random.default_rng(seed).integers(0, below, shape, dtype=np.uint8 if below <= 256 else np.uint16)


def scene(mode="RGB", size=(37, 22)):
    """Noise, so that every pixel is unlike its neighbours."""
    if mode in ("P", "1"):
        return scene("RGB", size).convert(mode)
    return Image.frombytes(mode, size, noise(size[1], size[0], Image.getmodebands(mode)).tobytes())


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def exif(orientation, order="<"):
    tags = Image.Exif()
    tags.endian = order
    tags.update({0x10F: "A camera", ORIENTATION: orientation})
    return tags.tobytes()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(size, depth, colour_type, rows, interlaced=False, before=b"", after=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *size, depth, colour_type, 0, 0, interlaced))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + before + pixels + after + chunk(b"IEND", b"")


def interlaced_png():
    pixels = noise(22, 37, 3)
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    return png((37, 22), 8, 2, [row for y, x, dy, dx in passes for row in pixels[y::dy, x::dx]], interlaced=True)


def bmp(size, bits, data, compression=0, table=b"", os2=False):
    """`table` is the palette or the bit masks."""
    header = struct.pack("<IiiHHI20x", 40, *size, 1, bits, compression)
    if os2:
        header = struct.pack("<IHHHH", 12, *size, 1, bits)
    start = 14 + len(header) + len(table)
    return b"BM" + struct.pack("<I4xI", start + len(data), start) + header + table + data


def adobe_transform(jpeg, transform):
    at = jpeg.index(b"Adobe") + 11
    return jpeg[:at] + bytes([transform]) + jpeg[at + 1 :]


def layouts():
    """By a name that starts with the format's."""
    files = {f"JPEG {mode}": saved(scene(mode), "JPEG") for mode in ("RGB", "L", "CMYK")}
    files |= {f"PNG {mode}": saved(scene(mode), "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")}
    files |= {f"BMP {mode}": saved(scene(mode), "BMP") for mode in ("1", "L", "P", "RGB", "RGBA")}
    for mode in ("RGB", "RGBA"):
        files[f"WebP {mode}"] = saved(scene(mode), "WebP")
        files[f"WebP lossless {mode}"] = saved(scene(mode), "WebP", lossless=True)
    for kind in ("JPEG", "PNG", "WebP", "BMP"):
        files |= {f"{kind} {w}x{h}": saved(scene(size=(w, h)), kind) for w, h in ((1, 1), (1, 300), (300, 1))}
    for name, colour_type, n_channels in (("RGB", 2, 3), ("LA", 4, 2), ("RGBA", 6, 4)):
        files[f"PNG 16-bit {name}"] = png((9, 5), 16, colour_type, noise(5, 9 * 2 * n_channels))
    frames = {"save_all": True, "append_images": [scene().rotate(180)]}
    corner = Image.new("RGBA", (60, 40))
    corner.paste(scene(), (10, 6))
    palette, rows = noise(256, 4).tobytes(), noise(5, 36).tobytes()
    return files | {
        "JPEG progressive": saved(scene(), "JPEG", progressive=True),
        "JPEG 4:4:4": saved(scene(), "JPEG", subsampling=0),
        "JPEG 4:2:2": saved(scene(), "JPEG", subsampling=1),
        "JPEG in RGB": saved(scene(), "JPEG", keep_rgb=True),
        "JPEG restarts": saved(scene(), "JPEG", restart_marker_blocks=2),
        "JPEG YCCK": adobe_transform(files["JPEG CMYK"], 2),
        "JPEG padded": files["JPEG RGB"][:-2] + bytes(40) + b"\xff\xd9 and a trailer",
        "JPEG pair": saved(scene(), "MPO", **frames),
        "PNG interlaced": interlaced_png(),
        "PNG 2-bit grey": png((12, 5), 2, 0, noise(5, 3)),
        "PNG 4-bit palette": saved(scene().quantize(16), "PNG", bits=4),
        "PNG clear palette": saved(scene("P"), "PNG", transparency=0),
        "PNG gamma": png((3, 5), 8, 2, noise(5, 9), before=chunk(b"gAMA", struct.pack(">I", 100000))),
        "PNG animated": saved(scene(), "PNG", **frames),
        "WebP animated": saved(scene(), "WebP", **frames),
        "WebP animated corner": saved(corner, "WebP", save_all=True, append_images=[corner.rotate(180)], lossless=True),
        "BMP top down": bmp((11, -5), 24, rows),
        "BMP 555": bmp((17, 5), 16, rows),
        "BMP 565": bmp((17, 5), 16, rows, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F)),
        "BMP fields": bmp((9, 5), 32, rows, 3, struct.pack("<3I", 0xFF000000, 0xFF0000, 0xFF00)),
        "BMP 4-bit": bmp((71, 5), 4, rows, table=palette[:64]),
        "BMP OS2": bmp((35, 5), 8, rows, table=palette[:768], os2=True),
        "BMP runs": bmp((6, 2), 8, bytes([3, 9, 0, 3, 1, 2, 3, 0, 0, 0, 2, 7, 0, 0, 0, 1]), 1, palette),
        "BMP 4-bit runs": bmp((7, 2), 4, bytes([3, 0x9A, 0, 4, 0x12, 0x34, 0, 0, 7, 0x56, 0, 1]), 2, palette[:64]),
    }


def turned(orientation):
    """Every place where an orientation may be written."""
    tags = exif(orientation)
    xmp = b'<rdf:Description tiff:Orientation="%d"/>' % orientation
    profile = b"Raw profile type exif\0\nexif\n%8d\n%s\n" % (len(tags), tags.hex("\n", 36).encode())
    rows = noise(5, 9)
    return {f"{kind} EXIF": saved(scene(size=(70, 67)), kind, exif=tags) for kind in ("JPEG", "PNG", "WebP")} | {
        "JPEG big-endian": saved(scene(), "JPEG", exif=exif(orientation, ">")),
        "JPEG XMP": saved(scene(), "JPEG", xmp=xmp),
        "JPEG both": saved(scene(), "JPEG", exif=tags, xmp=b"<tiff:Orientation>3</tiff:Orientation>"),
        "WebP XMP": saved(scene(), "WebP", xmp=b"<tiff:Orientation>%d</tiff:Orientation>" % orientation),
        "PNG XMP": png((3, 5), 8, 2, rows, before=chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp)),
        "PNG late": png((3, 5), 8, 2, rows, after=chunk(b"eXIf", tags[6:])),
        "PNG profile": png((3, 5), 8, 2, rows, before=chunk(b"tEXt", profile)),
    }
