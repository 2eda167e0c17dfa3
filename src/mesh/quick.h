/* After the ring of `--pattern quick`, measures more around the links that look slow or dead. */
#ifndef SRC_MESH_QUICK_H
#define SRC_MESH_QUICK_H

#include "src/mesh/fabric.h"

/*
 * Those links are measured once more. The ends of any that still look bad are then measured with
 * other partners, both ways, so that suspects.h can tell a host from a link.
 */
int quick_widen(struct fabric *fabric, struct error *err);

#endif
