"""What sizer knows of each RTOS: how it makes a thread, and how it moves from stack to stack."""

from typing import NamedTuple


class Parameter(NamedTuple):
    nth: int  # among the words that a call passes
    member: int | None = None  # its offset, if the argument points at a struct that holds it
    declared: int | None = None  # its place in the declaration, if that is not `nth`


class Creation(NamedTuple):
    """Functions that make a thread, and where each is told what it is."""

    functions: tuple[str, ...]
    entry: Parameter
    size: Parameter
    name: Parameter | None = None
    counts_words: bool = False
    is_wrapper: bool = False  # it goes on to another of them, so an inlined copy does not count
    shown_as: str = ""  # the name that its users know


class Records(NamedTuple):
    """Variables that each describe a thread, and that start-up code goes through."""

    macro: str
    label: str  # of the first, as a pattern
    prefix: str  # of their symbols
    entry: int  # offsets
    size: int


class LateCalls(NamedTuple):
    callers: tuple[str, ...]
    callees: tuple[str, ...]
    beside: tuple[str, ...] = ()  # a caller is meant only if it also calls one of these


class AfterCrash(NamedTuple):
    """Calls that are made only once `enabler` has run, as it does when `halt` ends the program."""

    calls: tuple[LateCalls, ...]
    enabler: str
    halt: str


class System(NamedTuple):
    name: str
    marks: tuple[str, ...]  # symbols that each show that it is linked
    creations: tuple[Creation, ...]
    # Its functions that set a stack pointer, besides the handlers of SVCall and PendSV.
    port: str
    trampoline: str = ""  # the function with which each thread starts, and which calls the entry
    own_entries: tuple[str, ...] = ()  # where one of these is linked, it is a thread
    idle: str = ""  # what runs on top of the main stack while no thread does
    records: Records | None = None
    # What reports a crash. The system goes on only if a thread has caused it, and not a handler.
    fatal: tuple[str, ...] = ()
    after_crash: AfterCrash | None = None

    handler_stack: tuple[str, ...] = ()  # the variable, if it is not the one of the vector table
    stack_setting: str = ""  # a symbol whose value is the size of that, for each core
    per_core: tuple[str, ...] = ()  # or else a variable with a pointer for each core
    starts_on_it: bool = False
    # Bytes that a switch puts on a thread's stack, by a function that shows which port it is.
    contexts: tuple[tuple[str, int], ...] = ()
    has_locals_on_stack: bool = False  # a thread's own variables are taken from its stack
    # It rounds the stack's last address down, and so leaves up to one unit of alignment unused.
    rounds_top: bool = False


_TASK = (Parameter(0), Parameter(2), Parameter(1))
_TASK_FUNCTIONS = ("xTaskCreate", "xTaskCreateStatic")
_KERNEL_STEPS = ("prvCreateTask", "prvCreateStaticTask")
_KERNEL_TASKS = ("prvIdleTask", "prvTimerTask")
# cmsis_os2.h: osThreadAttr_t has its name first, and stack_size as its sixth word.
_CMSIS_2 = (Parameter(0), Parameter(2, 20), Parameter(2, 0))

# A system that is built on another comes before it.
SYSTEMS = (
    # components/freertos. Its task.h makes xTaskCreate an inline function, and counts bytes.
    System(
        name="ESP-IDF",
        marks=("esp_startup_start_app",),
        creations=(
            Creation(("xTaskCreatePinnedToCore", "xTaskCreateStaticPinnedToCore"), *_TASK),
            Creation(_TASK_FUNCTIONS, *_TASK, is_wrapper=True),
        ),
        port=r"rtos_int_\w+|restore_stack_pointer|_(?:interrupt|panic)_handler|_(?:fr)?xt_\w+"
        r"|vPortYield\w*",
        trampoline="vPortTaskWrapper",
        own_entries=_KERNEL_TASKS,
        handler_stack=("xIsrStack", "port_IntStack"),
        per_core=("pxCurrentTCB", "pxCurrentTCBs"),
        rounds_top=True,
        has_locals_on_stack=True,
    ),
    # task.h. CMSIS-RTOS 1 passes its osThreadDef_t on to these as it is.
    System(
        name="FreeRTOS",
        marks=("vTaskSwitchContext", *_TASK_FUNCTIONS),
        creations=(
            Creation(("osThreadNew",), *_CMSIS_2, is_wrapper=True),
            Creation(
                (*_TASK_FUNCTIONS, "xTaskCreateAffinitySet", "xTaskCreateStaticAffinitySet"),
                *_TASK,
                counts_words=True,
                is_wrapper=True,
            ),
            # tasks.c. These are seen only where those are inlined.
            Creation(
                _KERNEL_STEPS, *_TASK, counts_words=True, is_wrapper=True, shown_as="xTaskCreate"
            ),
            Creation(("prvInitialiseNewTask",), *_TASK, counts_words=True, shown_as="xTaskCreate"),
        ),
        port=r"\w*StartFirstTask|xPortStartScheduler|vRestoreContextOfFirstTask"
        r"|freertos_risc_v_\w+",
        own_entries=_KERNEL_TASKS,
        rounds_top=True,
    ),
    # kernel/thread.c. Main, idle and work queues all go through this function, and
    # K_THREAD_DEFINE makes a struct _static_thread_data.
    System(
        name="Zephyr",
        marks=("z_cstart", "z_interrupt_stacks"),
        creations=(Creation(("z_setup_new_thread",), Parameter(3), Parameter(2), Parameter(9)),),
        port=r"z_(?:arm|riscv)_\w+|arch_switch\w*|__start|__initialize|_isr_wrapper|z_cstart"
        r"|z_prep_c|z_fatal_error|mem_manage_fault"
        r"|xtensa_switch|_high_\w+_done|_restore_context|_do_call_\d+|_xstack_\w+",
        trampoline="z_thread_entry",
        own_entries=("bg_thread_main",),
        records=Records(
            "K_THREAD_DEFINE", r"_+static_thread_data_list_start", "_k_thread_data_", 12, 8
        ),
        # fatal.c: a fault, an oops and a spurious interrupt end there, and so does an assertion.
        fatal=("z_arm_fatal_error", "assert_print"),
        after_crash=AfterCrash(
            calls=(
                # log_core.c: a deferred message is put out by its sender only after log_panic().
                LateCalls(("z_log_msg_post_finalize", "msg_finalize"), ("z_impl_log_process",)),
                # shell_log_backend.c: until then it is only copied to the shell thread's buffer.
                LateCalls(
                    ("process",),
                    (
                        *("z_shell_cmd_line_erase", "z_shell_print_prompt_and_cmd"),
                        *("process_log_msg", "log_output_msg_process"),
                    ),
                    beside=("mpsc_pbuf_alloc", "copy_to_pbuffer"),
                ),
            ),
            enabler="z_impl_log_panic",
            halt="k_sys_fatal_error_handler",
        ),
        handler_stack=("z_interrupt_stacks",),
        stack_setting="CONFIG_ISR_STACK_SIZE",
        starts_on_it=True,
        # swap_helper.S saves the registers in struct k_thread. On Xtensa, the largest base save
        # area of xtensa_asm2_context.h, the high registers, and the call that crosses stacks.
        contexts=(("z_arm_pendsv", 0), ("xtensa_save_high_regs", 256)),
        has_locals_on_stack=True,
    ),
    # tx_api.h
    System(
        name="ThreadX",
        marks=("_tx_thread_schedule",),
        creations=(Creation(("_tx_thread_create",), Parameter(2), Parameter(5), Parameter(1)),),
        port=r"_+tx_\w+",
        trampoline="_tx_thread_shell_entry",
        own_entries=("_tx_timer_thread_entry",),
        rounds_top=True,
    ),
    # CMSIS-RTX, rtx_thread.c. The kernel makes its idle and timer threads without the SVC.
    System(
        name="RTX 5",
        marks=("osRtxInfo",),
        creations=(Creation(("osThreadNew", "svcRtxThreadNew"), *_CMSIS_2),),
        port=r"SVC_\w+|svcRtx\w+|osRtx\w+",
        trampoline="osThreadEntry",
    ),
    # esp-radio-rtos-driver's lib.rs, and esp-rtos's task/riscv.rs. A name takes two words, and so
    # does the optional core. Handlers run on the stack that they interrupt.
    System(
        name="esp-rtos",
        marks=("swint_handler_trampoline",),
        creations=(
            Creation(("esp_rtos_task_create",), Parameter(2, declared=1), Parameter(7, declared=5)),
        ),
        port="swint_handler_trampoline",
        trampoline="esp_rtos::task::task_wrapper",
        idle="esp_rtos::task::idle_hook",
    ),
)
