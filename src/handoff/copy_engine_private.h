/* What a binding needs of the copy engine, to wait in parts and to close during other calls. */
#ifndef PYFENCE_HANDOFF_COPY_ENGINE_PRIVATE_H
#define PYFENCE_HANDOFF_COPY_ENGINE_PRIVATE_H

#include "../copy_engine.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The tickets that wait_all and wait_group would wait for, if they were called now. */
uint64_t pyfence_copy_engine_submitted(pyfence_copy_engine *engine);
uint64_t pyfence_copy_engine_group_end(pyfence_copy_engine *engine, uint64_t pending);

/* Whether the copy finished in time. Unlike wait, it leaves a failure unreported. */
bool pyfence_copy_engine_reached(pyfence_copy_engine *engine, uint64_t ticket, int64_t timeout_ns);

/* From now on submit gets PYFENCE_SHUTDOWN. The thread ends when it has finished the rest. */
void pyfence_copy_engine_shutdown(pyfence_copy_engine *engine);

#ifdef __cplusplus
}
#endif

#endif
