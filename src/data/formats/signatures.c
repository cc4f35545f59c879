#include "data/formats/signatures.h"

#include <fnmatch.h>
#include <string.h>

#include "base/crc32c.h"

typedef struct {
    size_t offset;
    const char *bytes;
    size_t size;
} signature;

#define AT(offset, bytes)                \
    {                                    \
        offset, bytes, sizeof(bytes) - 1 \
    }

#define PANDAS(reader) "convert it with pandas." reader "(FILE).to_csv(\"data.csv\", index=False)"
#define SAVE_ARRAYS "load it in Python, and save its arrays with numpy.savez()"
#define SAVE_AS_CSV "save it as CSV"
#define STACK_IMAGES "decode the images into one array, and save that with numpy.save()"
#define STACK_SOUNDS "decode the sounds into one array, and save that with numpy.save()"
#define NCCOPY "convert it to netCDF-4 with `nccopy -k nc4 FILE data.nc`"
#define UNPACK "unpack it, and name the files in it"
#define WRITE_CSV "load it in R, and save it with write.csv()"

static const struct {
    signature start;
    const char *name, *remedy;
} binary_formats[] = {
    { AT(0, "ARROW1\0"), "a Feather (Arrow) file", PANDAS("read_feather") },
    { AT(0, "FEA1\0"), "a Feather file", PANDAS("read_feather") },
    { AT(0, "\xFF\xFF\xFF\xFF"), "an Arrow stream",
      "convert it with pyarrow.ipc.open_stream(FILE).read_pandas().to_csv(\"data.csv\")" },
    { AT(0, "ORC\x0A\x06"), "an ORC file", PANDAS("read_orc") },
    { AT(0, "Obj\x01"), "an Avro file", "read it with fastavro, and " SAVE_AS_CSV },
    { AT(0, "\x80\x02"), "a Python pickle", SAVE_ARRAYS },
    { AT(0, "\x80\x03"), "a Python pickle", SAVE_ARRAYS },
    { AT(0, "\x80\x04"), "a Python pickle", SAVE_ARRAYS },
    { AT(0, "\x80\x05"), "a Python pickle", SAVE_ARRAYS },
    { AT(4, "\0\0\0\0{\""), "a safetensors file", SAVE_ARRAYS },
    { AT(0, "\xD0\xCF\x11\xE0"), "an Excel spreadsheet (.xls)", SAVE_AS_CSV },
    { AT(0, "MATLAB 5.0"), "a MATLAB file from before version 7.3",
      "save it with -v7.3, or convert it with scipy.io.loadmat() and numpy.savez()" },
    { AT(0, "CDF\x01"), "a classic netCDF file", NCCOPY },
    { AT(0, "CDF\x02"), "a classic netCDF file", NCCOPY },
    { AT(0, "CDF\x05"), "a classic netCDF file", NCCOPY },
    { AT(0, "\x0E\x03\x13\x01"), "an HDF4 file", "convert it with h4toh5" },
    { AT(0, "SQLite format 3\0"), "an SQLite database",
      "export a table with `sqlite3 -header -csv FILE 'select * from TABLE'`" },
    { AT(0, "X\n\0\0\0"), "an R data file (.rds)", WRITE_CSV },
    { AT(4, "\nX\n\0\0\0"), "an R data file (.RData)", WRITE_CSV },
    { AT(0, "<stata_dta>"), "a Stata file", PANDAS("read_stata") },
    { AT(0, "$FL2@(#)"), "an SPSS file", PANDAS("read_spss") },
    { AT(12, "\xC2\xEA\x81\x60"), "a SAS file", PANDAS("read_sas") },
    { AT(0, "\x89PNG"), "a PNG image", STACK_IMAGES },
    { AT(0, "\xFF\xD8\xFF"), "a JPEG image", STACK_IMAGES },
    { AT(0, "GIF87a"), "a GIF image", STACK_IMAGES },
    { AT(0, "GIF89a"), "a GIF image", STACK_IMAGES },
    { AT(0, "II*\0"), "a TIFF image", STACK_IMAGES },
    { AT(0, "MM\0*"), "a TIFF image", STACK_IMAGES },
    { AT(8, "WEBPVP8"), "a WebP image", STACK_IMAGES },
    { AT(128, "DICM\x02\0"), "a DICOM image", STACK_IMAGES },
    { AT(8, "WAVEfmt "), "a WAV sound", STACK_SOUNDS },
    { AT(0, "fLaC\0"), "a FLAC sound", STACK_SOUNDS },
    { AT(0, "%PDF-"), "a PDF document", "export its table as CSV" },
    { AT(0, "\x78\x9C"), "a bare zlib stream, such as TFRecord with ZLIB",
      "write it with GZIP, or unpack it with `pigz -dz`" },
    { AT(257, "ustar\0"), "a tar archive", UNPACK },
    { AT(257, "ustar  \0"), "a tar archive", UNPACK },
    { AT(0, "7z\xBC\xAF"), "a 7-Zip archive", UNPACK },
    { AT(0, "Rar!\x1A"), "a RAR archive", UNPACK },
};

/* Shell patterns for the text, after any byte-order mark and white space. */
static const struct {
    const char *pattern, *name, *remedy;
} text_formats[] = {
    { "\\[[[{\"[:space:]]*", "a JSON array", "convert it to JSON Lines with `jq -c '.[]' FILE`" },
    { "<[?]xml*", "XML", PANDAS("read_xml") },
    { "<!doctype html*", "an HTML page", "download the data itself" },
    { "<html*", "an HTML page", "download the data itself" },
    { "@relation *", "an ARFF file", "read it with scipy.io.arff, and " SAVE_AS_CSV },
    { "%*\n@relation *", "an ARFF file", "read it with scipy.io.arff, and " SAVE_AS_CSV },
    { "version https://git-lfs*", "a Git LFS pointer", "fetch the data with `git lfs pull`" },
};

static const struct {
    const char *pattern, *name, *remedy;
} zipped_formats[] = {
    { "\\[Content_Types].xml", "an Excel spreadsheet (.xlsx)", SAVE_AS_CSV },
    { "content.xml", "an OpenDocument spreadsheet (.ods)", SAVE_AS_CSV },
    { "*/data.pkl", "a PyTorch pickle", SAVE_ARRAYS },
};

static bool has_any(const uint8_t *head, const signature *signatures, size_t count)
{
    for (const signature *s = signatures; s < signatures + count; s++)
        if (memcmp(head + s->offset, s->bytes, s->size) == 0)
            return true;
    return false;
}

bool rf_starts_as_zip(const uint8_t *head)
{
    static const signature zip[] = { AT(0, "PK\3\4"), AT(0, "PK\5\6") };
    return has_any(head, zip, RF_LENGTH(zip));
}

bool rf_starts_as_parquet(const uint8_t *head)
{
    return has_any(head, &(signature)AT(0, "PAR1\x15"), 1);
}

bool rf_needs_own_file(const uint8_t *head)
{
    static const signature others[] = {
        AT(0, "\211HDF"), AT(512, "\211HDF"),        AT(0, "\037\213"),
        AT(4, "1AY&SY"),  AT(0, "\x28\xB5\x2F\xFD"), AT(0, "\3757zXZ"),
    };
    return rf_starts_as_zip(head) || rf_starts_as_parquet(head) ||
           has_any(head, others, RF_LENGTH(others));
}

/* It has no signature, but starts with a length and the masked CRC-32C of that. */
bool rf_starts_as_tfrecord(const uint8_t *head)
{
    const uint32_t checksum = rf_masked_crc32c(head, sizeof(uint64_t));
    return memcmp(&checksum, head + sizeof(uint64_t), sizeof checksum) == 0;
}

static rf_status refuse(const char *path, const char *name, const char *remedy)
{
    return rf_error(RF_ERR_FORMAT, "%s is %s, which rankflow does not read; %s", path, name,
                    remedy);
}

rf_status rf_refuse_foreign_format(const char *path, const uint8_t *head)
{
    if (rf_starts_as_tfrecord(head)) /* whose first length may look like any signature */
        return RF_OK;
    for (size_t i = 0; i < RF_LENGTH(binary_formats); i++)
        if (has_any(head, &binary_formats[i].start, 1))
            return refuse(path, binary_formats[i].name, binary_formats[i].remedy);
    const char *text = (const char *)head;
    text += strspn(text, "\xEF\xBB\xBF \t\r\n");
    for (size_t i = 0; i < RF_LENGTH(text_formats); i++)
        if (fnmatch(text_formats[i].pattern, text, FNM_CASEFOLD) == 0)
            return refuse(path, text_formats[i].name, text_formats[i].remedy);
    return RF_OK;
}

rf_status rf_refuse_foreign_member(const char *path, const char *member)
{
    for (size_t i = 0; i < RF_LENGTH(zipped_formats); i++)
        if (fnmatch(zipped_formats[i].pattern, member, 0) == 0)
            return refuse(path, zipped_formats[i].name, zipped_formats[i].remedy);
    return RF_OK;
}
