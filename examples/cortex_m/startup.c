/* The least that a Cortex-M needs to run main, and to hand its result to QEMU.
 * The exported code has no static variables, so there is no RAM to set up. */

#include <stdint.h>

extern uint32_t stack_top; /* From link.ld. */
int main(void);
void reset(void);

/* Arm's semihosting call SYS_EXIT. QEMU exits with 0 for the first reason, and else with 1. */
static void finish(int status)
{
    register uint32_t call __asm__("r0") = 0x18;
    register uint32_t reason __asm__("r1") = status == 0 ? 0x20026 : 0x20023;

    for (;;)
        __asm__ volatile("bkpt 0xab" : : "r"(call), "r"(reason) : "memory");
}

static void fault(void)
{
    finish(1);
}

void reset(void)
{
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* CPACR: switch the FPU on. */
    __asm__ volatile("dsb\n isb" : : : "memory");
#endif
    finish(main());
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void); /* Reset, NMI and HardFault. */
} vectors = {&stack_top, {reset, fault, fault}};
