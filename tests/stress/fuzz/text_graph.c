/* What is converted from text must be a whole message in the binary format. */
#include "fuzz.h"
#include "import/tensorflow/files/text_format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const ProtobufCMessageDescriptor *type = rf_text_format_recognize((const char *)data, size);
    void *bytes = NULL;
    if (type && accepted(rf_text_format_convert(type, (const char *)data, size, &bytes, &size))) {
        ProtobufCMessage *message = protobuf_c_message_unpack(type, NULL, size, bytes);
        FUZZ_REQUIRE(message);
        protobuf_c_message_free_unpacked(message, NULL);
    }
    free(bytes);
    return 0;
}
