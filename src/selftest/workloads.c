/* The list of the native workloads. */
#include "workload.h"

static const struct workload {
    const char *name, *unit;
    pyfence_workload run;
} workloads[] = {
    {"FIFO, small rings", "messages", pyfence_stress_small_rings},
    {"FIFO, large rings", "messages", pyfence_stress_large_rings},
    {"FIFO, wake-ups", "messages", pyfence_stress_wake_ups},
    {"fixed-size records", "messages", pyfence_stress_fixed_fifo},
    {"split barrier", "arrivals", pyfence_stress_mbarrier},
    {"put-with-signal", "messages", pyfence_stress_signal},
    {"copy engine", "copies", pyfence_stress_copy_engine},
};

#define WORKLOADS (sizeof workloads / sizeof *workloads)

const char *pyfence_stress_name(unsigned index)
{
    return index < WORKLOADS ? workloads[index].name : NULL;
}

const char *pyfence_stress_unit(unsigned index)
{
    return index < WORKLOADS ? workloads[index].unit : NULL;
}

pyfence_stress *pyfence_stress_start(unsigned index, const pyfence_stress_options *options)
{
    return index < WORKLOADS ? pyfence_stress_launch(workloads[index].run, options) : NULL;
}
