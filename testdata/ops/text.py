"""Cases for the ops on strings, and for parsing `tf.Example`s."""

from __future__ import annotations

from typing import Any

import numpy as np
from oracle import add, floats, ints, rng, tf, write

WORDS = ["  The Quick, brown fox!", "", "naïve CAFÉ 42 ٣", "\v\ta,,b  c \n", "ΟΔΟΣ Straße İ", "日本語😀"]
TABLE = [["a", "bc", ""], ["dé", "e", "fgh"]]
NOTHING = tf.constant([], tf.string)
BROKEN = [b"a\xffb", b"\xe2\x82", b"\xf0\x9f\x98x\x01", b"\xed\xa0\x80", b"\x80\x80"]


def characters() -> None:
    for op in ["StringLower", "StringUpper"]:
        add(op, [*WORDS, *BROKEN])
        add(op, [*WORDS, "Aa\0Bb"], encoding="utf-8")
    add("StringStrip", [*WORDS, "\u00a0a\u2003", " "])
    for unit in ["BYTE", "UTF8_CHAR"]:
        add("StringLength", [*WORDS, *BROKEN], unit=unit)
        for start, length in [(0, 2), (1, 9), (-2, 1), (-3, 9), (1, -1), (-1, -1), (3, 1), (40, 1), (-40, 1), (2, 0)]:
            add("Substr", ["héllo", "日本語"], start, length, unit=unit)
        add("Substr", TABLE, [0, 1, 0], [1, 1, 2], unit=unit)
        add("Substr", "héllo", np.int64([0, 3]), np.int64([3, 2]), unit=unit)


def joining() -> None:
    add("StringJoin", [TABLE, "-", TABLE], separator="|")
    add("StringJoin", ["a", "b"])
    add("StringJoin", [["a"], ["b", "c"]])
    for axes in [0, [1], [-1], [0, 1], [1, 0], np.int32([]), [0, 0], [2]]:
        add("ReduceJoin", TABLE, axes, separator=", ", keep_dims=np.size(axes) == 1)
    add("ReduceJoin", tf.zeros([2, 0], tf.string), 1)
    add("UnsortedSegmentJoin", [*TABLE, ["x", "", "z"]], [2, 0, 2], 4, separator="+")
    add("UnsortedSegmentJoin", ["a", "b"], [0, 2], 2)
    words, splits = list("abcdef"), np.int64([0, 4, 4, 5, 6])
    for widths in [[1, 2], [3], [6]]:
        for padding in [0, 1, 4, -1]:
            for keeps_short in [False, True]:
                add("StringNGrams", words, splits, "_", widths, "<", ">", padding, keeps_short)
    add("StringNGrams", NOTHING, [0, 0, 0], " ", [2], "<", ">", -1, True)
    add("StringNGrams", words, [0, 7], " ", [2], "", "", 0, False)


def splitting() -> None:
    for separator in ["", " ", ", ", ","]:
        for skips in [False, True]:
            add("StringSplit", WORDS[:4], separator, skip_empty=skips)
        for most in [-1, 0, 1, 2]:
            add("StringSplitV2", [*WORDS[:4], "one", ",,,"], separator, maxsplit=most)
    add("StringSplitV2", NOTHING, "")
    add("StringSplitV2", TABLE, "")


def patterns() -> None:
    texts = [*WORDS, "a{,2}<b>&&[x]-~ \\ aaa\nab_K"]
    valid = r"""\d+ \w+ \W \s+ \S+ \b [^\d\s] [\W_] (?i)É|k x* a*? $ ^ (?m)^.|$ (?s). . \pL+ \p{Lu} \PN \p{^Greek} \p{Han}
        [[:alpha:]]+ [[:^punct:][:digit:]] [a&&b] [[x] []a] [^]a] [a-] [+--] [~~] a{2} a{1,}? a{,2} { \<b\> \Q[x]\E-
        \x41|\x{e9} \141|\40 (?P<n>a)|b (?U)a+ (?i:q)u \Aa|!\z [!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\'] a|ab \p{Any}"""
    refused = r"( a) [a a** a{1001} \1 (?x)a (?=a) \y [z-a] [[:odd:]] \p{Alphabetic} \Z"
    for pattern in [*valid.split(), *refused.split(), ""]:
        add("StaticRegexReplace", texts, pattern, r"<\0>")
    for rewrite in [r"\2\\\1", r"\3", "$1", ""]:
        add("RegexReplace", texts, r"(\w)(o)?", rewrite, replace_global=rewrite != "$1")
    for pattern in ["a|ab", r".*\d.*", "", "(?i)AB", "a)|(b"]:
        add("StaticRegexFullMatch", ["a", "ab", "abc", "", "x4\n", "x4"], pattern)
    add("RegexFullMatch", TABLE, r"\w+")


def hashing() -> None:
    # FarmHash treats each of these stretches of lengths in its own way.
    strings = [rng.bytes(n) for n in [0, 1, 2, 3, 4, 7, 8, 9, 16, 17, 32, 33, 63, 64, 65, 127, 128, 129, 192, 300]]
    for count in [10, 2**62 + 1]:
        add("StringToHashBucket", strings, count)
        add("StringToHashBucketFast", strings, count)
        add("StringToHashBucketStrong", strings, count, [123, -456])
    for data in [WORDS, TABLE, [["a"], ["b"]], floats(2, 3), ints(3), ints(2, 0)]:
        add("Fingerprint", data, "farmhash64")
    add("Fingerprint", WORDS, "md5")


def numbers() -> None:
    reals = [0, -0.0, 0.5, 1.5, 2.5, -1234.5678, 1e-5, 0.0001, 999999.5, 100000, 3e20, np.inf, -np.inf, np.nan]
    for style in [{}, {"scientific": True}, {"shortest": True}]:
        for precision in [-1, 0, 3]:
            add("AsString", np.float32(reals), precision=precision, **style)
        add("AsString", np.float64(reals), **style)
    for fill in ["", " ", "0", "+", "-"]:
        for values in [np.float32([-1.5, 2, np.inf]), np.int32([-12, 0, 1234567]), np.uint8([7, 200])]:
            add("AsString", values, width=5, fill=fill, precision=1 if values.dtype == np.float32 else -1)
    for values in [
        np.int64([-(2**63)]),
        np.uint64([2**64 - 1]),
        np.int8([-3]),
        np.float16([0.1]),
        [True, False],
        TABLE,
    ]:
        add("AsString", values)
    add("AsString", ints(2), precision=2)
    add("AsString", floats(2), scientific=True, shortest=True)
    for text in ["1.5", " -3e2\t", "+7", "007", ".5", "5.", "inf", "-Infinity", "NaN", "1e60", "", "1 2", "1f", "-1"]:
        for dtype in [tf.float32, tf.int32]:
            add("StringToNumber", [text], out_type=dtype, tolerance=0)
    for dtype in [tf.float64, tf.int32, tf.int64, tf.uint32, tf.uint64]:
        add("StringToNumber", [["4294967295", "12"]], out_type=dtype)


def encodings() -> None:
    raw = [[bytes(range(8))], [bytes(range(40, 48))]]
    for is_little in [True, False]:
        for dtype in [tf.uint8, tf.int16, tf.float16, tf.float32, tf.int64, tf.complex64]:
            add("DecodeRaw", raw, dtype, little_endian=is_little)
        add("DecodePaddedRaw", ["abcdefgh", "abcd", ""], 6, tf.int16, little_endian=is_little)
    for strings in [["abc"], ["ab", "abcd"], [""], NOTHING]:
        add("DecodeRaw", strings, tf.int16)
    add("DecodePaddedRaw", ["abc"], 3, tf.int16)
    for pads in [False, True]:
        add("EncodeBase64", [*WORDS, b"\xfb\xff\xfe"], pad=pads)
    for text in ["", "YQ", "YQ==", "YWI=", "YR", "-__-", "+//+", "Y", "YQ=a"]:
        add("DecodeBase64", [text])
    for errors in ["replace", "ignore", "strict"]:
        for controls in [False, True]:
            options = {"errors": errors, "replace_control_characters": controls, "replacement_char": 63}
            add("UnicodeDecodeWithOffsets", [*WORDS, *BROKEN], "UTF-8", **options)
            add("UnicodeTranscode", [*WORDS, *BROKEN], "UTF-8", "UTF-8", **options)
        for odd in [0xD800, 0x110000, -1, 0xFFFE]:
            add("UnicodeEncode", [97, odd, 98], np.int64([0, 3]), "UTF-8", errors=errors, replacement_char=63)
    add("UnicodeDecode", TABLE, "utf8", Tsplits=tf.int32)
    add("UnicodeDecode", "\ufeffa", "UTF-8")
    for encoding in ["UTF-8", "UTF-16-BE", "UTF-32-BE"]:
        add("UnicodeEncode", [97, 233, 0x65E5, 0x1F600], [0, 1, 1, 4], encoding)
        add("UnicodeTranscode", WORDS, "UTF-8", encoding)


def example(**lists: Any) -> bytes:
    """The first letter of a key tells the kind of its list. `None` makes a feature of no kind."""
    message = tf.train.Example()
    for key, values in lists.items():
        feature = message.features.feature[key]
        if values is not None:
            kind = getattr(feature, {"s": "bytes_list", "f": "float_list", "i": "int64_list"}[key[0]])
            kind.SetInParent()
            kind.value.extend(values)
    return bytes(message.SerializeToString(deterministic=True))


def examples() -> None:
    full = example(s=[b"a", b"bc"], f=[1.5, -2], i=[3, -4, 2**40, 0])
    unpacked = b"\n\x1c\n\x0b\n\x01i\x12\x06\x1a\x04\x08\x01\x08\x02\n\x0d\n\x01f\x12\x08\x12\x06\x0a\x04\0\0\x80\x3f"
    odd_ones = [
        example(),
        example(s=None, f=None, i=None),
        example(s=[], f=[], i=[]),
        full + example(f=[7, 8]),
        unpacked,
    ]
    none = np.float32([])
    for other in [*odd_ones, b"\x0f"]:
        for batch in [[full, other], other]:
            defaults = [np.float32([9, 10]), np.int64(-1)]
            types = [tf.string], [tf.int64], [tf.int32]
            add("ParseExampleV2", batch, [], ["s"], ["f", "i"], ["i2"], defaults, 1, *types, [[2], [None, 2]])
            add("ParseExampleV2", batch, [], ["f"], [], ["i"], [], 1, [tf.float32], [tf.int64], [tf.int64], [])
        add("ParseExample", [other, full], [], ["i", "s"], ["f"], [[0.5]], [tf.int64, tf.string], [[None]])
        add("ParseSingleExample", other, [["x", "y"]], 1, ["i"], ["s"], [tf.int64], [[2]])
    for batch in [[full], [example()], NOTHING]:
        add("ParseExample", batch, [], [], ["f"], [none], [], [[1, 2]])
    add("ParseExample", [full], [], [], ["f"], [none], [], [[3]])
    add("ParseExample", [full], [], [], ["i"], [none], [], [[4]])
    add("ParseExample", [full], [], [], ["f"], [[1.0]], [], [[None, 3]])


def tables() -> None:
    defaults = [np.int32([7]), np.float32([]), ["none"]]
    for record in [
        '1,2.5,"a,""b"""',
        ",-3e2,",
        ' 4 ,"1",""',
        "1,,a",
        "1,2",
        "1,2,a,",
        '1,2,a"b',
        '1,2,"a"b',
        "x,2,a",
        "",
    ]:
        add("DecodeCSV", [record, "5,6,c"], defaults)
    add("DecodeCSV", [['1;?;"a'], ["?;2;?"]], [np.int64(7), np.float64([0.5]), ["none"]], ";", False, "?")
    for chosen in [[0, 2, 3], [1, 2, 9], [2, 1, 3]]:
        add("DecodeCSV", "1,2,3,4,5", defaults, select_cols=chosen)


for family in [characters, joining, splitting, patterns, hashing, numbers, encodings, examples, tables]:
    family()
write(__file__)
