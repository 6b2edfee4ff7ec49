/* pyfence_channel_release() with the type through which an owner of views calls it. */
#ifndef PYFENCE_CHANNEL_UNPIN_H
#define PYFENCE_CHANNEL_UNPIN_H

#ifdef __cplusplus
extern "C" {
#endif

void pyfence_channel_unpin(void *view);

#ifdef __cplusplus
}
#endif

#endif
