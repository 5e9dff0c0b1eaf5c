/* Ways to pass function pointers in C. programs.py explains the notation. */

//// argument
HELPER unsigned SELF_with(action act, unsigned x) { LOCALS(20); return act(x) + 1; }
FUNCTION { OWN; return SELF_with(A, x) + SELF_with(B, x) + SELF_with(C, x); }

//// stack_argument
HELPER unsigned SELF_with(int a, int b, int c, int d, int e, int f, int g, int h, action act) {
    return act(a + b + c + d) + e + f + g + h;
}
#define SELF_WITH(act) SELF_with(x, PORT, PORT, PORT, PORT, PORT, PORT, PORT, act)
FUNCTION { OWN; return SELF_WITH(A) + SELF_WITH(B) + SELF_WITH(C); }

//// forwarded
FN unsigned SELF_inner(unsigned x, action act) { return act(x); }
HELPER unsigned SELF_outer(action act, unsigned x) { PORT = x; return SELF_inner(x + 1, act); }
FUNCTION { OWN; return SELF_outer(A, x) + SELF_inner(x, B) + SELF_outer(C, x); }

//// selected
FUNCTION {
    OWN;
    EACH(i) { action act = i == 0 ? A : i == 1 ? B : C; PORT = x; x += act(x); }
    return x;
}

//// returned
FN action SELF_find(unsigned key) {
    switch (key) { case 0: return A; case 1: return B; case 2: return C; }
    return 0;
}
FUNCTION { OWN; EACH(i) { action act = SELF_find(i); if (act) x += act(x); } return x; }

//// out_parameter
FN int SELF_find(unsigned key, action *found) {
    if (key > 2) return -1;
    if (key) *found = key == 1 ? B : C;
    return 0;
}
FUNCTION { OWN; EACH(i) { action act = A; if (!SELF_find(i, &act)) x += act(x); } return x; }

//// varargs
FN unsigned SELF_all(unsigned x, ...) {
    va_list acts;
    va_start(acts, x);
    for (action act; (act = va_arg(acts, action));) x += act(x);
    va_end(acts);
    return x;
}
FUNCTION { OWN; return SELF_all(x, A, B, C, (action)0); }

//// va_list
static action SELF_option;
FN void SELF_vset(int key, va_list values) { if (key) SELF_option = va_arg(values, action); }
FN void SELF_set(int key, ...) { va_list v; va_start(v, key); SELF_vset(key, v); va_end(v); }
FUNCTION {
    OWN;
    SELF_set(1, A); x += SELF_option(x);
    SELF_set(2, B); x += SELF_option(x);
    return C(x);
}

//// hook
static action SELF_hook;
HELPER void SELF_set(action act) { SELF_hook = act; }
FN unsigned SELF_fire(unsigned x) { return SELF_hook ? SELF_hook(x) : 0; }
FUNCTION {
    OWN;
    SELF_set(A); x += SELF_fire(x);
    SELF_set(B); x += SELF_fire(x);
    SELF_set(C); return SELF_fire(x);
}

//// default_hook
action SELF_hook = A;
FN action SELF_swap(action act) { action old = SELF_hook; SELF_hook = act; return old; }
FN unsigned SELF_fire(unsigned x) { return SELF_hook(x) + 1; }
FUNCTION {
    OWN;
    x += SELF_fire(x);
    action old = SELF_swap(B);
    x += SELF_fire(x);
    SELF_swap(old);
    return x + C(x);
}

//// pointer_to_hook
static action SELF_hooks[2] = {A, A};
static action *volatile SELF_current = &SELF_hooks[1];
FN unsigned SELF_fire(unsigned x) { return SELF_hooks[1](x) + 1; }
FUNCTION {
    OWN;
    *SELF_current = A; x += SELF_fire(x);
    *SELF_current = B; x += SELF_fire(x);
    return x + C(x);
}

//// by_value
struct SELF_job { unsigned id; action act; unsigned data[5]; action done; };
FN struct SELF_job SELF_make(action act) { return (struct SELF_job){PORT, act, {PORT}, C}; }
FN unsigned SELF_run(struct SELF_job job) { return job.done(job.act(job.id + job.data[0])); }
FUNCTION { OWN; return x + SELF_run(SELF_make(A)) + SELF_run(SELF_make(B)); }

//// pair
struct SELF_pair { unsigned value; action act; };
FN struct SELF_pair SELF_find(unsigned i) {
    return (struct SELF_pair){PORT, i == 0 ? A : i == 1 ? B : C};
}
FUNCTION { OWN; EACH(i) { struct SELF_pair p = SELF_find(i); x += p.act(p.value); } return x; }

//// driver
struct SELF_driver { const char *name; action open, send; };
const struct SELF_driver SELF_uart = {"uart", A, B}, SELF_spi = {"spi", A, C};
HELPER unsigned SELF_open(const struct SELF_driver *d, unsigned x) { return d->open(x); }
HELPER unsigned SELF_send(const struct SELF_driver *d, unsigned x) { return d->send(x); }
FUNCTION {
    OWN;
    return SELF_open(&SELF_uart, x) + SELF_send(&SELF_uart, x) + SELF_send(&SELF_spi, x);
}

//// device
struct SELF_api { action read, write; };
struct SELF_device { const char *name; const void *config, *api; unsigned *state; };
static unsigned SELF_state[2];
static const struct SELF_api SELF_api0 = {A, B}, SELF_api1 = {A, C};
static const struct SELF_device SELF_devices[] = {
    {"a", 0, &SELF_api0, SELF_state}, {"b", 0, &SELF_api1, SELF_state + 1}};
FN const struct SELF_device *SELF_get(char name) {
    for (int i = 0; i < 2; i++) if (SELF_devices[i].name[0] == name) return SELF_devices + i;
    return 0;
}
HELPER unsigned SELF_write(const struct SELF_device *d, unsigned x) {
    return *d->state += ((const struct SELF_api *)d->api)->write(x);
}
FUNCTION {
    OWN;
    x += SELF_write(SELF_get('a'), x) + SELF_write(SELF_get('b'), x);
    return ((const struct SELF_api *)SELF_get('b')->api)->read(x);
}

//// handle
struct SELF_handle { unsigned state; char buffer[12]; action received, sent, failed; };
static struct SELF_handle SELF_uart;
FN void SELF_register(struct SELF_handle *h, unsigned event, action act) {
    if (event == 0) h->received = act; else if (event == 1) h->sent = act; else h->failed = act;
}
FN unsigned SELF_service(struct SELF_handle *h, unsigned event) {
    h->buffer[PORT % 12] = PORT;
    if (event == 0) return h->received(h->state);
    return event == 1 ? h->sent(h->buffer[0]) : h->failed(h->state++) + 1;
}
FUNCTION {
    OWN;
    SELF_register(&SELF_uart, 0, A); SELF_register(&SELF_uart, 1, B);
    SELF_register(&SELF_uart, 2, C);
    EACH(i) x += SELF_service(&SELF_uart, i);
    return x;
}

//// config
struct SELF_config { unsigned rate; action ready, error; unsigned pins[4]; };
static struct { unsigned busy; struct SELF_config config; } SELF_state;
FN void SELF_init(const struct SELF_config *config) { SELF_state.config = *config; }
FN unsigned SELF_poll(unsigned x) { return SELF_state.config.error(SELF_state.config.ready(x)); }
FUNCTION {
    OWN;
    static const struct SELF_config defaults = {9600, A, B, {1, 2, 3, 4}};
    SELF_init(&defaults); x += SELF_poll(x);
    struct SELF_config changed = defaults;
    changed.error = C;
    SELF_init(&changed);
    return SELF_poll(x) + 1;
}

//// context
struct SELF_context { unsigned x; action act; };
static unsigned SELF_thunk(void *p) { struct SELF_context *c = p; return c->act(c->x); }
static unsigned SELF_bare(void *p) { return ((action)p)(1) + 1; }
FN unsigned SELF_locked(unsigned (*run)(void *), void *context) {
    PORT = 1; unsigned result = run(context); PORT = 0;
    return result;
}
FUNCTION {
    OWN;
    struct SELF_context first = {x, A}, second = {x, B};
    x = SELF_locked(SELF_thunk, &first) + SELF_locked(SELF_thunk, &second);
    return x + SELF_locked(SELF_bare, (void *)C);
}

//// packed
struct __attribute__((packed)) SELF_slot { char id; action act; };
static struct SELF_slot SELF_slots[3];
FN void SELF_set(struct SELF_slot *slot, action act) { slot->id = PORT; slot->act = act; }
FUNCTION {
    OWN;
    SELF_set(SELF_slots, A); SELF_set(SELF_slots + 1, B); SELF_set(SELF_slots + 2, C);
    EACH(i) x += SELF_slots[i].act(x);
    return x;
}

//// packed_table
static const struct __attribute__((packed)) { char id; action act; short flags; } SELF_table[] = {
    {1, A, 7}, {2, B, 8}, {3, C, 9}};
FUNCTION { OWN; EACH(i) x += SELF_table[i].act(x + SELF_table[i].id); return x; }

//// union
struct SELF_event { char kind; union { unsigned number; action act; const action *acts; }; };
FN unsigned SELF_handle(const struct SELF_event *e) {
    return e->kind == 0 ? e->number : e->kind == 1 ? e->act(1) : e->acts[0](e->acts[1](2));
}
FUNCTION {
    OWN;
    static const action both[] = {B, C};
    struct SELF_event events[] = {{0, .number = x}, {1, .act = A}, {2, .acts = both}};
    EACH(i) x += SELF_handle(events + i);
    return x;
}

//// table
static const action SELF_table[] = {A, B, C};
FUNCTION { OWN; EACH(i) x += SELF_table[i](x); return x; }

//// ram_table
action SELF_table[] = {A, B, A};
FN void SELF_patch(unsigned i, action act) { SELF_table[i] = act; }
FUNCTION { OWN; SELF_patch(2, C); EACH(i) x += SELF_table[i](x); return x; }

//// registry
static struct { action act; unsigned mask; } SELF_listeners[4];
static unsigned SELF_count;
HELPER void SELF_listen(action act) {
    if (SELF_count < 4) { SELF_listeners[SELF_count].act = act; SELF_listeners[SELF_count++].mask = 1; }
}
FN unsigned SELF_notify(unsigned x) {
    for (unsigned i = 0; i < SELF_count; i++) if (SELF_listeners[i].mask) x += SELF_listeners[i].act(x);
    return x;
}
FUNCTION { OWN; SELF_count = 0; SELF_listen(A); SELF_listen(B); SELF_listen(C); return SELF_notify(x); }

//// local_table
FUNCTION { OWN; action table[] = {A, B, C}; EACH(i) x += table[i](x); return x; }

//// from_one
static const action SELF_table[] = {A, B, C};
FN unsigned SELF_run(unsigned id, unsigned x) { return SELF_table[id - 1](x) + 1; }
FUNCTION { OWN; EACH(i) x += SELF_run(i + 1, x); return x; }

//// from_letter
static const struct { action act; unsigned flags; } SELF_table[] = {{A, 1}, {B, 2}, {C, 3}};
FN unsigned SELF_run(unsigned key, unsigned x) {
    return key >= 'p' && key <= 'r' ? SELF_table[key - 'p'].act(x) : 0;
}
FUNCTION { OWN; EACH(i) x += SELF_run(i + 'p', x); return x; }

//// backwards
static const action SELF_table[] = {A, B, C};
FN unsigned SELF_undo(const action *end, unsigned count, unsigned x) {
    while (count--) x += (*--end)(x);
    return x;
}
FUNCTION { OWN; return SELF_undo(SELF_table + 3, 3, x) + SELF_undo(SELF_table + 3, PORT & 1, x); }

//// sparse
static const struct { unsigned numbers[17]; action act; } SELF_table[] = {
    {{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17}, A}, {{300, 301}, B}, {{0}, C}};
FUNCTION { OWN; EACH(i) x += SELF_table[i].act(SELF_table[i].numbers[x % 17]); return x; }

//// matrix
static const action SELF_table[3][3] = {{A, 0, 0}, {0, 0, B}, {0, C, 0}};
FN unsigned SELF_step(unsigned state, unsigned event, unsigned x) {
    return SELF_table[state][event] ? SELF_table[state][event](x) : x;
}
FUNCTION { OWN; EACH(state) EACH(event) x += SELF_step(state, event, x); return x; }

//// commands
struct SELF_command { const char *name; action act; const struct SELF_command *children; };
static const struct SELF_command SELF_children[] = {{"get", B}, {"set", C}, {0}};
static const struct SELF_command SELF_root[] = {{"help", A}, {"led", 0, SELF_children}, {0}};
FN unsigned SELF_shell(const struct SELF_command *command, unsigned x) {
    while (command->name)
        if (command->children) command = command->children; else x += command++->act(x);
    return x;
}
FUNCTION { OWN; return SELF_shell(SELF_root, x) + 1; }

//// linker_table
struct SELF_record { action act; unsigned level; };
#define SELF_RECORD(place) __attribute__((used, section(".records.SELF." place), aligned(4)))
asm(".pushsection .records.SELF.0, \"a\"; .balign 4; .global SELF_start; SELF_start: .popsection\n"
    ".pushsection .records.SELF.9, \"a\"; .balign 4; .global SELF_end; SELF_end: .popsection");
extern const struct SELF_record SELF_start[], SELF_end[];
SELF_RECORD("1") static const struct SELF_record SELF_a = {A, 1};
SELF_RECORD("2") static const struct SELF_record SELF_b = {B, 2};
SELF_RECORD("3") static const struct SELF_record SELF_c = {C, 3};
FUNCTION { OWN; for (const struct SELF_record *r = SELF_start; r < SELF_end; r++) x += r->act(x); return x; }

//// first_record
#define SELF_RECORD(place) __attribute__((used, section(".records.SELF." place)))
SELF_RECORD("1") const action SELF_a = A;
SELF_RECORD("2") const action SELF_b = B;
SELF_RECORD("3") const action SELF_c = C;
SELF_RECORD("9") const action SELF_stop = 0;
FUNCTION {
    OWN;
    const action *record = &SELF_a;
    asm("" : "+r"(record)); /* As U-Boot does, to walk past the end of the first object. */
    while (*record) x += (*record++)(x);
    return x;
}

//// list
struct SELF_timer { struct SELF_timer *next; unsigned due; action expired; };
static struct SELF_timer *SELF_head;
FN void SELF_start(struct SELF_timer *timer, action expired) {
    struct SELF_timer **link = &SELF_head;
    timer->due = PORT; timer->expired = expired;
    while (*link && (*link)->due < timer->due) link = &(*link)->next;
    timer->next = *link; *link = timer;
}
FN unsigned SELF_tick(unsigned x) {
    for (struct SELF_timer *t; (t = SELF_head);) { SELF_head = t->next; x += t->expired(x); }
    return x;
}
FUNCTION {
    OWN;
    static struct SELF_timer first, second;
    struct SELF_timer local;
    SELF_start(&first, A); SELF_start(&second, B); SELF_start(&local, C);
    return SELF_tick(x) + 1;
}

//// static_list
struct SELF_node { const struct SELF_node *next; action act; };
static const struct SELF_node SELF_c = {0, C}, SELF_b = {&SELF_c, B}, SELF_a = {&SELF_b, A};
const struct SELF_node *volatile SELF_head = &SELF_a;
FUNCTION { OWN; for (const struct SELF_node *n = SELF_head; n; n = n->next) x += n->act(x); return x; }

//// pool
struct SELF_job { action act; unsigned x; };
static unsigned SELF_arena[16], SELF_used;
FN void *SELF_take(unsigned words) { SELF_used += words; return SELF_arena + SELF_used - words; }
HELPER struct SELF_job *SELF_job(action act) {
    struct SELF_job *job = SELF_take(2);
    job->act = act; job->x = PORT;
    return job;
}
FUNCTION {
    OWN;
    SELF_used = 0;
    struct SELF_job *jobs[] = {SELF_job(A), SELF_job(B), SELF_job(C)};
    EACH(i) x += jobs[i]->act(jobs[i]->x);
    return x;
}

//// malloc
struct SELF_job { struct SELF_job *next; action act; };
static struct SELF_job *SELF_jobs;
FN void SELF_add(action act) {
    struct SELF_job *job = malloc(sizeof *job);
    job->act = act; job->next = SELF_jobs; SELF_jobs = job;
}
FUNCTION {
    OWN;
    if (!SELF_jobs) { SELF_add(A); SELF_add(B); SELF_add(C); }
    for (struct SELF_job *job = SELF_jobs; job; job = job->next) x += job->act(x);
    return x;
}

//// memcpy
struct SELF_message { unsigned x; action act; };
struct SELF_queue { char *storage; unsigned size, in, out; };
static char SELF_storage[4 * sizeof(struct SELF_message)];
struct SELF_queue SELF_queue = {SELF_storage, sizeof(struct SELF_message)};
FN void SELF_put(struct SELF_queue *q, const void *m) { memcpy(q->storage + q->in++ % 4 * q->size, m, q->size); }
FN void SELF_get(struct SELF_queue *q, void *m) { memcpy(m, q->storage + q->out++ % 4 * q->size, q->size); }
HELPER void SELF_post(action act) { struct SELF_message m = {PORT, act}; SELF_put(&SELF_queue, &m); }
FUNCTION {
    OWN;
    SELF_post(A); SELF_post(B); SELF_post(C);
    for (struct SELF_message m; SELF_queue.out != SELF_queue.in;) { SELF_get(&SELF_queue, &m); x += m.act(m.x); }
    return x;
}

//// byte_ring
static volatile unsigned char SELF_ring[16], SELF_in, SELF_out;
FN void SELF_push(unsigned char byte) { SELF_ring[SELF_in++ % 16] = byte; }
FN unsigned char SELF_pop(void) { return SELF_ring[SELF_out++ % 16]; }
HELPER void SELF_post(action act) { for (int i = 0; i < 32; i += 8) SELF_push((word)act >> i); }
FUNCTION {
    OWN;
    SELF_post(A); SELF_post(B); SELF_post(C);
    while (SELF_in != SELF_out) {
        word address = 0;
        for (int i = 0; i < 32; i += 8) address |= (word)SELF_pop() << i;
        x += ((action)address)(x);
    }
    return x;
}

//// container_of
struct SELF_link { struct SELF_link *next; };
struct SELF_work { action act; unsigned flags; struct SELF_link link; };
static struct SELF_work SELF_works[2] = {{A}, {B}}, SELF_late;
static struct SELF_link SELF_pending;
FN void SELF_append(struct SELF_link *list, struct SELF_link *link) { link->next = list->next; list->next = link; }
FN unsigned SELF_drain(struct SELF_link *list, unsigned x) {
    for (struct SELF_link *link; (link = list->next);) {
        list->next = link->next;
        x += ((struct SELF_work *)((char *)link - offsetof(struct SELF_work, link)))->act(x);
    }
    return x;
}
FUNCTION {
    OWN;
    SELF_late.act = C;
    SELF_append(&SELF_pending, &SELF_works[0].link); SELF_append(&SELF_pending, &SELF_works[1].link);
    SELF_append(&SELF_pending, &SELF_late.link);
    return SELF_drain(&SELF_pending, x);
}

//// base_struct
struct SELF_base { unsigned (*run)(struct SELF_base *); };
struct SELF_derived { struct SELF_base base; action act; };
static unsigned SELF_plain(struct SELF_base *base) { return A(PORT) + 1; }
static unsigned SELF_more(struct SELF_base *base) { return ((struct SELF_derived *)base)->act(PORT); }
FN unsigned SELF_run(struct SELF_base *base) { return base->run(base); }
FUNCTION {
    OWN;
    static struct SELF_base first = {SELF_plain};
    static struct SELF_derived second = {{SELF_more}, B};
    struct SELF_derived third = {{SELF_more}, C};
    return x + SELF_run(&first) + SELF_run(&second.base) + SELF_run(&third.base);
}

//// integer
static volatile word SELF_mailbox;
FN unsigned SELF_ioctl(unsigned request, word argument) {
    if (request) return ((action)SELF_mailbox)(argument) + 1;
    SELF_mailbox = argument;
    return 0;
}
FUNCTION {
    OWN;
    static const word addresses[] = {(word)A, (word)B, (word)C};
    EACH(i) { SELF_ioctl(0, addresses[i]); x += SELF_ioctl(1, x); }
    return x;
}

//// tagged
static volatile word SELF_slot;
FN void SELF_set(action act, unsigned urgent) { SELF_slot = (word)act | urgent << 31; }
FN unsigned SELF_fire(void) { return ((action)(SELF_slot & 0x7fffffff))(SELF_slot >> 31) + 1; }
FUNCTION { OWN; SELF_set(A, PORT & 1); x += SELF_fire(); SELF_set(B, 1); return C(x + SELF_fire()); }

//// guarded
static volatile word SELF_key, SELF_slot;
FN void SELF_set(action act) { SELF_key = PORT; SELF_slot = (word)act ^ SELF_key; }
FN unsigned SELF_fire(unsigned x) { return ((action)(SELF_slot ^ SELF_key))(x) + 1; }
FUNCTION { OWN; SELF_set(A); x += SELF_fire(x); SELF_set(B); return C(SELF_fire(x)); }

//// long_long
FN unsigned SELF_run(unsigned long long both) { return ((action)(word)(both >> 32))(both) + 1; }
#define SELF_BOTH(act) ((unsigned long long)(word)act << 32 | x)
FUNCTION { OWN; return SELF_run(SELF_BOTH(A)) + SELF_run(SELF_BOTH(B)) + SELF_run(SELF_BOTH(C)); }

//// scratch_register
#define SELF_SCRATCH (*(action volatile *)0x40001000)
FN unsigned SELF_resume(unsigned x) { return SELF_SCRATCH(x) + 1; }
FUNCTION { OWN; SELF_SCRATCH = A; x += SELF_resume(x); SELF_SCRATCH = B; return C(SELF_resume(x)); }

//// other_type
typedef void (*SELF_any)(void);
static const struct { SELF_any act; char arguments; } SELF_table[] = {
    {(SELF_any)A, 1}, {(SELF_any)B, 1}, {(SELF_any)C, 3}};
FUNCTION {
    OWN;
    EACH(i) x += SELF_table[i].arguments == 1 ? ((action)SELF_table[i].act)(x)
        : ((unsigned (*)(unsigned, void *, int))SELF_table[i].act)(x, 0, 0);
    return x;
}

//// states
struct SELF_state { struct SELF_state (*next)(unsigned); };
static struct SELF_state SELF_last(unsigned x) { PORT = C(x); return (struct SELF_state){0}; }
static struct SELF_state SELF_busy(unsigned x) { PORT = B(x); return (struct SELF_state){SELF_last}; }
static struct SELF_state SELF_idle(unsigned x) {
    if (PORT & 1) return (struct SELF_state){SELF_idle};
    PORT = A(x);
    return (struct SELF_state){SELF_busy};
}
FUNCTION { OWN; for (struct SELF_state s = {SELF_idle}; s.next;) s = s.next(x); return x; }

//// computed_goto
FUNCTION {
    OWN;
    static const void *const labels[] = {&&first, &&second, &&third, &&done};
    volatile unsigned next = 0;
    goto *labels[next++];
    second: x += B(x); goto *labels[next++];
    first: x += A(x); goto *labels[next++];
    third: x += C(x); goto *labels[next++];
    done: return x;
}

//// weak
__attribute__((weak)) unsigned SELF_default(unsigned x) { return A(x) + 1; }
unsigned SELF_alias(unsigned) __attribute__((weak, alias("SELF_default")));
extern unsigned SELF_absent(unsigned) __attribute__((weak));
static const action SELF_table[] = {SELF_alias, SELF_absent, B};
FUNCTION { OWN; EACH(i) if (SELF_table[i]) x += SELF_table[i](x); return C(x); }

//// ram_function
FN __attribute__((section(".ramfunc.SELF"))) unsigned SELF_fast(action act, unsigned x) {
    LOCALS(28);
    return act(x) + C(x);
}
FUNCTION { OWN; return SELF_fast(A, x) + SELF_fast(B, x); }

//// constructor: one_layer
static action SELF_hook;
__attribute__((constructor)) static void SELF_init(void) { LOCALS(900); SELF_hook = PORT ? A : B; PORT = C(1); }
FUNCTION { OWN; return SELF_hook(x) + B(x); }

//// longjmp
static word SELF_saved[80] __attribute__((aligned(8)));
int setjmp(void *) __attribute__((returns_twice));
void longjmp(void *, int) __attribute__((noreturn));
FN void SELF_throw(action act) { PORT = act(1); longjmp(SELF_saved, 1); }
FUNCTION { OWN; if (!setjmp(SELF_saved)) SELF_throw(PORT ? A : B); return B(PORT) + C(PORT); }

//// sort
static int SELF_up(const void *a, const void *b) { return A(*(const int *)a) & 1; }
static int SELF_down(const void *a, const void *b) { return B(*(const int *)b) & 1; }
FN void SELF_sort(int *items, int count, int (*before)(const void *, const void *)) {
    for (int i = 1; i < count; i++) for (int j = i; j && before(items + j, items + j - 1); j--) {
        int item = items[j]; items[j] = items[j - 1]; items[j - 1] = item;
    }
}
FUNCTION { OWN; int items[] = {x, PORT}; SELF_sort(items, 2, SELF_up); SELF_sort(items, 2, SELF_down); return C(items[0]); }

//// qsort: one_layer unbounded
static int SELF_order(const void *a, const void *b) { return A(*(const int *)a) - B(*(const int *)b); }
FUNCTION { OWN; int items[] = {x, PORT}; qsort(items, 2, sizeof(int), SELF_order); return C(items[0]); }

//// bsearch: one_layer
struct SELF_entry { unsigned key; action act; };
static const struct SELF_entry SELF_table[] = {{0, A}, {1, B}, {2, C}};
static int SELF_order(const void *key, const void *entry) {
    return *(const unsigned *)key - ((const struct SELF_entry *)entry)->key;
}
FUNCTION {
    OWN;
    EACH(i) x += ((struct SELF_entry *)bsearch(&i, SELF_table, 3, sizeof *SELF_table, SELF_order))->act(x);
    return x;
}

//// printf
struct SELF_sink { void (*put)(struct SELF_sink *, char); unsigned count; };
static void SELF_uart(struct SELF_sink *sink, char c) { sink->count += A(c); }
static void SELF_log(struct SELF_sink *sink, char c) { sink->count += B(c); }
FN unsigned SELF_print(void (*put)(struct SELF_sink *, char), const char *format, ...) {
    struct SELF_sink sink = {put};
    va_list values;
    va_start(values, format);
    for (; *format; format++) sink.put(&sink, *format == '%' ? va_arg(values, int) : *format);
    va_end(values);
    return sink.count;
}
FUNCTION { OWN; return SELF_print(SELF_uart, "%", x) + SELF_print(SELF_log, "!") + C(x); }

//// snprintf: leaf
FUNCTION { OWN; char line[48]; return snprintf(line, 48, "%s %08x %d", "id", x, (int)PORT) + line[0]; }

//// recursion: unbounded
FN unsigned SELF_walk(unsigned level) { LOCALS(24); return level ? SELF_walk(level - 1) ^ PORT : A(level); }
FUNCTION { OWN; return SELF_walk(2 + PORT % 2) + B(x) + C(x); }

//// pointer_recursion: unbounded
struct SELF_node { unsigned (*visit)(const struct SELF_node *); const struct SELF_node *child; };
static unsigned SELF_leaf(const struct SELF_node *node) { return A(PORT) + 1; }
static unsigned SELF_branch(const struct SELF_node *node) { LOCALS(40); return node->child->visit(node->child) ^ PORT; }
static const struct SELF_node SELF_tree[] = {
    {SELF_branch, SELF_tree + 1}, {SELF_branch, SELF_tree + 2}, {SELF_branch, SELF_tree + 3}, {SELF_leaf}};
const struct SELF_node *volatile SELF_root = SELF_tree;
FUNCTION { OWN; return SELF_root->visit(SELF_root) + B(x) + C(x); }

//// alloca: unbounded
FUNCTION {
    OWN;
    action table[3 + PORT % 200];
    table[0] = A; table[1] = B; table[2] = C;
    EACH(i) x += table[i](x);
    return x;
}
