/* The transports that can be asked for by name, whatever this build and host have. */
#ifndef RF_TRANSPORT_NAMES_H
#define RF_TRANSPORT_NAMES_H

#define RF_TRANSPORTS(each) each("mpi") each("shm") each("verbs")

/* As an array's elements, and as "auto|mpi|...". */
#define RF_TRANSPORT_ELEMENT(name) name,
#define RF_TRANSPORT_CHOICE(name) "|" name
#define RF_TRANSPORT_NAMES RF_TRANSPORTS(RF_TRANSPORT_ELEMENT)
#define RF_TRANSPORT_CHOICES "auto" RF_TRANSPORTS(RF_TRANSPORT_CHOICE)

#endif
