#include "data/csv/unicode.h"

#include <string.h>
#include <uchar.h>

#include "base/text.h"

#define ACCENT_START '\xCC' /* the first byte of U+0300 to U+033F */

uint32_t rf_take_letter(const char **text)
{
    const unsigned char *bytes = (const unsigned char *)*text;
    size_t length = rf_utf8_length(*text);
    uint32_t code = *bytes & (length ? 0xFFU >> (length + 1) : 0xFF);
    for (size_t i = 1; i < length; i++)
        code = code << 6 | (bytes[i] & 0x3FU);
    *text += code ? RF_MAX(length, 1) : 0;
    return code;
}

/* Takes a letter of two or three bytes, and returns where it ends. */
static char *put_letter(char *out, uint32_t code)
{
    if (code >= 0x800)
        *out++ = (char)(0xE0 | code >> 12);
    *out++ = (char)(code >= 0x800 ? 0x80 | (code >> 6 & 0x3F) : 0xC0 | code >> 6);
    *out++ = (char)(0x80 | (code & 0x3F));
    return out;
}

char *rf_fold_case(char *text)
{
    static const struct {
        unsigned first, last, shift; /* with a shift of 1, capitals and small letters alternate */
    } capitals[] = {
        { 0xC0, 0xD6, 32 },   { 0xD8, 0xDE, 32 },   { 0x100, 0x136, 1 },  { 0x139, 0x147, 1 },
        { 0x14A, 0x176, 1 },  { 0x179, 0x17D, 1 },  { 0x391, 0x3AB, 32 }, { 0x3C2, 0x3C2, 1 },
        { 0x400, 0x40F, 80 }, { 0x410, 0x42F, 32 },
    };
    for (const char *next = text; next && *next;) {
        char *letter = text + (next - text);
        uint32_t code = rf_take_letter(&next);
        if (code >= 'A' && code <= 'Z')
            *letter += 'a' - 'A';
        for (size_t i = 0; next - letter == 2 && i < RF_LENGTH(capitals); i++) {
            unsigned first = capitals[i].first, shift = capitals[i].shift;
            if (code >= first && code <= capitals[i].last && (shift > 1 || (code - first) % 2 == 0))
                put_letter(letter, code + shift);
        }
    }
    return text;
}

/* clang-format off */
static const struct {
    uint32_t accent;
    const char32_t *letters, *joined;
} accents[] = {
    { 0x300, U"AEIOUaeiouÜüЕИеиÂâĂăÊêÔôƠơƯưYy",
      U"ÀÈÌÒÙàèìòùǛǜЀЍѐѝẦầẰằỀềỒồỜờỪừỲỳ" },
    { 0x301, U"AEIOUYaeiouyCcLlNnRrSsZzÜüΑΕΗΙΟΥΩϊαεηιϋουωГКгкÂâĂăÊêÔôƠơƯư",
      U"ÁÉÍÓÚÝáéíóúýĆćĹĺŃńŔŕŚśŹźǗǘΆΈΉΊΌΎΏΐάέήίΰόύώЃЌѓќẤấẮắẾếỐốỚớỨứ" },
    { 0x302, U"AEIOUaeiouCcGgHhJjSsWwYyẠạẸẹỌọ",
      U"ÂÊÎÔÛâêîôûĈĉĜĝĤĥĴĵŜŝŴŵŶŷẬậỆệỘộ" },
    { 0x303, U"ANOanoIiUuÂâĂăEeÊêÔôƠơƯưYy",
      U"ÃÑÕãñõĨĩŨũẪẫẴẵẼẽỄễỖỗỠỡỮữỸỹ" },
    { 0x304, U"AaEeIiOoUuÜü",
      U"ĀāĒēĪīŌōŪūǕǖ" },
    { 0x306, U"AaEeGgIiOoUuУИиуẠạ",
      U"ĂăĔĕĞğĬĭŎŏŬŭЎЙйўẶặ" },
    { 0x307, U"CcEeGgIZz",
      U"ĊċĖėĠġİŻż" },
    { 0x308, U"AEIOUaeiouyYΙΥιυЕІеі",
      U"ÄËÏÖÜäëïöüÿŸΪΫϊϋЁЇёї" },
    { 0x309, U"AaÂâĂăEeÊêIiOoÔôƠơUuƯưYy",
      U"ẢảẨẩẲẳẺẻỂểỈỉỎỏỔổỞởỦủỬửỶỷ" },
    { 0x30A, U"AaUu",
      U"ÅåŮů" },
    { 0x30B, U"OoUu",
      U"ŐőŰű" },
    { 0x30C, U"CcDdEeLlNnRrSsTtZzAaIiOoUuÜü",
      U"ČčĎďĚěĽľŇňŘřŠšŤťŽžǍǎǏǐǑǒǓǔǙǚ" },
    { 0x31B, U"OoUu",
      U"ƠơƯư" },
    { 0x323, U"AaEeIiOoƠơUuƯưYy",
      U"ẠạẸẹỊịỌọỢợỤụỰựỴỵ" },
    { 0x326, U"SsTt",
      U"ȘșȚț" },
    { 0x327, U"CcGgKkLlNnRrSsTt",
      U"ÇçĢģĶķĻļŅņŖŗŞşŢţ" },
    { 0x328, U"AaEeIiUu",
      U"ĄąĘęĮįŲų" },
};
/* clang-format on */

/* 0 if there is no such letter. */
static uint32_t joined(uint32_t letter, uint32_t accent)
{
    for (size_t i = 0; i < RF_LENGTH(accents); i++)
        for (size_t j = 0; accents[i].accent == accent && accents[i].letters[j]; j++)
            if (accents[i].letters[j] == letter)
                return accents[i].joined[j];
    return 0;
}

char *rf_join_accents(char *text)
{
    if (!text || !strchr(text, ACCENT_START))
        return text;
    char *out = text, *last = text;
    uint32_t letter = 0; /* the one at `last` */
    for (const char *next = text; *next;) {
        const char *start = next;
        uint32_t code = rf_take_letter(&next);
        letter = *start == ACCENT_START ? joined(letter, code) : 0;
        if (letter) {
            out = put_letter(last, letter);
        } else {
            last = memmove(out, start, (size_t)(next - start));
            out += next - start;
            letter = code;
        }
    }
    *out = '\0';
    return text;
}
