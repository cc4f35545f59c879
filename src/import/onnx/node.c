#include "import/onnx/node.h"

#include <ctype.h>
#include <string.h>

bool rf_onnx_is_own_domain(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

bool rf_onnx_node_is(const RfOx__Node *node, const char *op)
{
    return strcmp(node->op_type, op) == 0 && rf_onnx_is_own_domain(node->domain);
}

RfOx__Attribute *rf_onnx_node_attribute(const RfOx__Node *node, const char *name)
{
    for (size_t i = 0; i < node->n_attribute; i++)
        if (strcmp(node->attribute[i]->name, name) == 0)
            return node->attribute[i];
    return NULL;
}

const char *rf_onnx_node_name(const RfOx__Node *node)
{
    return *node->name || !node->n_output ? node->name : node->output[0];
}

char *rf_onnx_as_node_name(rf_pool *pool, const char *text)
{
    text += *text == '/';
    char *name = rf_pool_format(pool, "%s", *text ? text : "_");
    for (char *at = name; at && *at; at++) {
        bool starts_part = at == name || at[-1] == '/';
        bool is_mark = *at == '.' || (*at == '/' && at[1]) || *at == '-';
        if (!isalnum((unsigned char)*at) && (starts_part || !is_mark))
            *at = '_';
    }
    return name;
}
