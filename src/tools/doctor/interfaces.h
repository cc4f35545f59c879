/* A host's IP interfaces, over which MPI may run TCP. The structs are plain bytes. */
#ifndef RF_TOOLS_DOCTOR_INTERFACES_H
#define RF_TOOLS_DOCTOR_INTERFACES_H

#include <net/if.h>

#include "base/text.h"

#define RF_MAX_INTERFACES 32 /* a survey leaves out any more */

/* An interface with several addresses is one of these for each. */
typedef struct rf_interface {
    char name[IF_NAMESIZE];
    int mtu, family;
    uint8_t address[16], mask[16];
} rf_interface;

typedef struct rf_interfaces {
    rf_interface at[RF_MAX_INTERFACES];
    size_t count;
} rf_interfaces;

/* Those that are up, apart from loopback and IPv6's link-local addresses. */
void rf_interfaces_survey(rf_interfaces *out);

/* Whether they are on one subnet. Equal addresses, as every host's docker0 has, are not. */
bool rf_interfaces_are_neighbours(const rf_interface *a, const rf_interface *b);

/* "10.0.0.7/24". */
rf_short_text rf_interface_address(const rf_interface *interface);

#endif
