#ifndef PYFENCE_SYNC_SEMAPHORE_PRIVATE_H
#define PYFENCE_SYNC_SEMAPHORE_PRIVATE_H

#include "cells.h"

/* Takes or borrows a permit if there is one, without waiting or looking for the dead. */
bool pyfence_semaphore_try(pyfence_sync *semaphore, bool borrow);

#endif
