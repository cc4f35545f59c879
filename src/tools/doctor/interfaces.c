#include "tools/doctor/interfaces.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void read_address(const struct sockaddr *from, int family, uint8_t to[16])
{
    const char *bytes = (const char *)from;
    if (family == AF_INET)
        memcpy(to, bytes + offsetof(struct sockaddr_in, sin_addr), sizeof(struct in_addr));
    else
        memcpy(to, bytes + offsetof(struct sockaddr_in6, sin6_addr), sizeof(struct in6_addr));
}

static bool describe(const struct ifaddrs *entry, int any_socket, rf_interface *out)
{
    int family = entry->ifa_addr && entry->ifa_netmask ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || !(entry->ifa_flags & IFF_UP) ||
        entry->ifa_flags & IFF_LOOPBACK)
        return false;
    struct ifreq request = { 0 };
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", entry->ifa_name);
    if (ioctl(any_socket, SIOCGIFMTU, &request) != 0)
        return false;
    *out = (rf_interface){ .mtu = request.ifr_mtu, .family = family };
    memcpy(out->name, request.ifr_name, sizeof out->name);
    read_address(entry->ifa_addr, family, out->address);
    read_address(entry->ifa_netmask, family, out->mask);
    bool is_link_local = out->address[0] == 0xFE && (out->address[1] & 0xC0) == 0x80;
    return family == AF_INET || !is_link_local;
}

void rf_interfaces_survey(rf_interfaces *out)
{
    out->count = 0;
    struct ifaddrs *list = NULL;
    if (getifaddrs(&list) != 0)
        return;
    int any_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    for (const struct ifaddrs *entry = list; entry && out->count < RF_MAX_INTERFACES;
         entry = entry->ifa_next)
        out->count += describe(entry, any_socket, &out->at[out->count]);
    if (any_socket >= 0)
        close(any_socket);
    freeifaddrs(list);
}

bool rf_interfaces_are_neighbours(const rf_interface *a, const rf_interface *b)
{
    if (a->family != b->family || memcmp(a->address, b->address, sizeof a->address) == 0)
        return false;
    for (size_t i = 0; i < sizeof a->address; i++)
        if ((a->address[i] ^ b->address[i]) & (a->mask[i] | b->mask[i]))
            return false;
    return true;
}

rf_short_text rf_interface_address(const rf_interface *interface)
{
    char address[INET6_ADDRSTRLEN] = "";
    inet_ntop(interface->family, interface->address, address, sizeof address);
    int bits = 0;
    for (size_t i = 0; i < sizeof interface->mask; i++)
        bits += __builtin_popcount(interface->mask[i]);
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "%s/%d", address, bits);
    return out;
}
