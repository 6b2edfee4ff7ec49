/* The types and constants of Mach that the library uses. */
#include <stdint.h>

typedef unsigned mach_port_t, mach_msg_type_number_t;
typedef uint64_t vm_address_t, vm_size_t;
typedef int *vm_region_info_t;
typedef struct {
    int inheritance, shared;
} vm_region_basic_info_data_64_t;

enum { KERN_SUCCESS, VM_REGION_BASIC_INFO_64 = 9, VM_REGION_BASIC_INFO_COUNT_64 = 2 };
enum { VM_INHERIT_SHARE, VM_INHERIT_COPY };

#define mach_task_self() 1u

int vm_region_64(mach_port_t task, vm_address_t *start, vm_size_t *size, int flavor,
                 vm_region_info_t info, mach_msg_type_number_t *count, mach_port_t *name);
