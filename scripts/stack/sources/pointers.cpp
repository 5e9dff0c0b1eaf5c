// Ways to pass function pointers in C++. programs.py explains the notation.

//// virtual
struct SELF_Part { virtual unsigned id() { return 0; } virtual unsigned run(unsigned) = 0; };
struct SELF_Led : SELF_Part { unsigned run(unsigned x) override { return A(x) + 1; } };
struct SELF_Fan : SELF_Part {
    unsigned id() override { return C(1); }
    unsigned run(unsigned x) override { return B(x); }
};
FN unsigned SELF_use(SELF_Part &part, unsigned x) { return part.run(x) + part.id(); }
FUNCTION { OWN; SELF_Led led; SELF_Fan fan; return SELF_use(led, x) + SELF_use(fan, x); }

//// static_objects
struct SELF_Task { virtual unsigned run(unsigned x) { return A(x) + 1; } };
struct SELF_Blink : SELF_Task { unsigned run(unsigned x) override { return B(x) + 2; } };
struct SELF_Log : SELF_Task { unsigned count = PORT; unsigned run(unsigned) override { return C(count); } };
static SELF_Task SELF_task; static SELF_Blink SELF_blink; static SELF_Log SELF_log;
static SELF_Task *const SELF_tasks[] = {&SELF_task, &SELF_blink, &SELF_log};
FUNCTION { OWN; EACH(i) x += SELF_tasks[i]->run(x); return x; }

//// two_bases
struct SELF_Reader { unsigned in = 1; virtual unsigned read(unsigned) = 0; };
struct SELF_Writer { unsigned out = 2; virtual unsigned write(unsigned x) { return C(x); } };
struct SELF_Uart : SELF_Reader, SELF_Writer {
    unsigned read(unsigned x) override { return A(x + in); }
    FN unsigned write(unsigned x) override { return B(x + in) + out; }
};
FN unsigned SELF_read(SELF_Reader *reader, unsigned x) { return reader->read(x); }
FN unsigned SELF_write(SELF_Writer *writer, unsigned x) { return writer->write(x) + 1; }
FUNCTION {
    OWN;
    SELF_Uart uart; SELF_Writer plain;
    return SELF_read(&uart, x) + SELF_write(&uart, x) + SELF_write(&plain, x);
}

//// virtual_base
struct SELF_Base { virtual unsigned run(unsigned x) { return A(x) + 1; } unsigned state = 0; };
struct SELF_Left : virtual SELF_Base { unsigned run(unsigned x) override { return B(x) + state; } };
struct SELF_Right : virtual SELF_Base { virtual unsigned more(unsigned x) { return C(x) + state; } };
struct SELF_Both : SELF_Left, SELF_Right {};
FN unsigned SELF_use(SELF_Right &right, unsigned x) { return right.run(x) + right.more(x); }
FUNCTION { OWN; SELF_Both both; SELF_Right right; return SELF_use(both, x) + SELF_use(right, x); }

//// destructor
struct SELF_Guard {
    virtual ~SELF_Guard() { PORT = A(0); }
    static void operator delete(void *) { PORT = 0; }
};
struct SELF_Lock : SELF_Guard { ~SELF_Lock() override { PORT = B(1); } };
FN void SELF_drop(SELF_Guard *guard) { delete guard; }
FUNCTION {
    OWN;
    static unsigned storage[2];
    SELF_drop(new (storage) SELF_Lock);
    SELF_drop(new (storage) SELF_Guard);
    return C(x);
}

//// placement
struct SELF_State { virtual unsigned step(unsigned) = 0; };
template <action act> struct SELF_Of : SELF_State { unsigned step(unsigned x) override { return act(x) + 1; } };
alignas(4) static char SELF_storage[8];
FN SELF_State *SELF_enter(unsigned i) {
    if (i == 0) return new (SELF_storage) SELF_Of<A>;
    if (i == 1) return new (SELF_storage) SELF_Of<B>;
    return new (SELF_storage) SELF_Of<C>;
}
FUNCTION { OWN; EACH(i) x += SELF_enter(i)->step(x); return x; }

//// member_pointer
struct SELF_Menu {
    unsigned up(unsigned x) { return A(x) + 1; }
    unsigned down(unsigned x) { return B(x) + 2; }
    virtual unsigned enter(unsigned x) { return C(x) + 3; }
};
using SELF_Key = unsigned (SELF_Menu::*)(unsigned);
HELPER unsigned SELF_press(SELF_Menu &menu, SELF_Key key, unsigned x) { return (menu.*key)(x) + 1; }
FUNCTION {
    OWN;
    SELF_Menu menu;
    return SELF_press(menu, &SELF_Menu::up, x) + SELF_press(menu, &SELF_Menu::down, x)
        + SELF_press(menu, &SELF_Menu::enter, x);
}

//// member_table
struct SELF_Machine {
    unsigned (SELF_Machine::*state)(unsigned);
    unsigned idle(unsigned x) { return A(x) + 1; }
    unsigned busy(unsigned x) { return B(x) + 2; }
    unsigned done(unsigned x) { return C(x) + 3; }
    FN unsigned step(unsigned x) { return (this->*state)(x); }
};
static constexpr unsigned (SELF_Machine::*SELF_states[])(unsigned) = {
    &SELF_Machine::idle, &SELF_Machine::busy, &SELF_Machine::done};
static SELF_Machine SELF_machine;
FUNCTION { OWN; EACH(i) { SELF_machine.state = SELF_states[i]; x += SELF_machine.step(x); } return x; }

//// lambda
HELPER unsigned SELF_with(action act, unsigned x) { return act(x) + 1; }
template <class F> FN unsigned SELF_each(F f) { return f(PORT) + 1; }
FUNCTION {
    OWN;
    action captured = PORT ? C : A;
    return SELF_with([](unsigned y) { return A(y) + 1; }, x) + SELF_with([](unsigned y) { return B(y); }, x)
        + SELF_each([&](unsigned y) { return captured(x + y); });
}

//// function_ref
struct SELF_Ref {
    void *object; unsigned (*call)(void *, unsigned);
    template <class F> SELF_Ref(F &f)
        : object(&f), call([](void *p, unsigned x) { return (*static_cast<F *>(p))(x); }) {}
};
FN unsigned SELF_use(SELF_Ref ref) { return ref.call(ref.object, PORT) + 1; }
FUNCTION {
    OWN;
    auto first = [&](unsigned y) { return A(x + y); };
    auto second = [x](unsigned y) { return B(x) + y; };
    action third = C;
    return SELF_use(first) + SELF_use(second) + SELF_use(third);
}

//// function
class SELF_Function {
    alignas(4) char storage[12];
    unsigned (*invoke)(void *, unsigned) = nullptr;
    void (*copy)(void *, const void *) = nullptr;
public:
    SELF_Function() = default;
    template <class F> SELF_Function(F f) {
        new (storage) F(f);
        invoke = [](void *p, unsigned x) { return (*static_cast<F *>(p))(x); };
        copy = [](void *to, const void *from) { new (to) F(*static_cast<const F *>(from)); };
    }
    HELPER void operator=(const SELF_Function &other) {
        other.copy(storage, other.storage); invoke = other.invoke; copy = other.copy;
    }
    unsigned operator()(unsigned x) { return invoke(storage, x); }
};
static SELF_Function SELF_slots[3];
FUNCTION {
    OWN;
    SELF_slots[0] = [x](unsigned y) { return A(x + y); };
    SELF_slots[1] = B;
    SELF_slots[2] = [x, act = C](unsigned y) { return act(y) + x; };
    EACH(i) x += SELF_slots[i](x);
    return x;
}

//// delegate
struct SELF_Delegate {
    void *object; unsigned (*stub)(void *, unsigned);
    template <class T, unsigned (T::*method)(unsigned)> static SELF_Delegate to(T &object) {
        return {&object, [](void *p, unsigned x) { return (static_cast<T *>(p)->*method)(x); }};
    }
};
struct SELF_Motor { unsigned start(unsigned x) { return A(x) + 1; } unsigned stop(unsigned x) { return B(x); } };
struct SELF_Button {
    SELF_Delegate pressed;
    FN unsigned press() { return pressed.stub(pressed.object, PORT) + 1; }
};
static SELF_Motor SELF_motor; static SELF_Button SELF_on, SELF_off;
FUNCTION {
    OWN;
    SELF_on.pressed = SELF_Delegate::to<SELF_Motor, &SELF_Motor::start>(SELF_motor);
    SELF_off.pressed = SELF_Delegate::to<SELF_Motor, &SELF_Motor::stop>(SELF_motor);
    return SELF_on.press() + SELF_off.press() + C(x);
}

//// self_registering
struct SELF_Command {
    static inline SELF_Command *first;
    SELF_Command *next; action act;
    HELPER SELF_Command(action act) : next(first), act(act) { LOCALS(60); first = this; }
};
static SELF_Command SELF_a(A), SELF_b(B), SELF_c(C);
FUNCTION { OWN; for (auto *c = SELF_Command::first; c; c = c->next) x += c->act(x); return x; }

//// deep_constructor
struct SELF_Board { unsigned id; SELF_Board() { LOCALS(1500); id = A(1); } };
static SELF_Board SELF_board;
FUNCTION { OWN; return B(x) + C(SELF_board.id); }

//// singleton
struct SELF_Bus { virtual unsigned send(unsigned) = 0; };
struct SELF_Spi : SELF_Bus { unsigned pin = PORT; unsigned send(unsigned x) override { return A(x + pin); } };
struct SELF_Can : SELF_Bus { unsigned send(unsigned x) override { return B(x) + C(x); } };
FN SELF_Bus &SELF_bus(bool fast) {
    static SELF_Spi spi; static SELF_Can can;
    if (fast) return spi;
    return can;
}
FUNCTION { OWN; return SELF_bus(true).send(x) + SELF_bus(false).send(x); }

//// observers
struct SELF_Observer { SELF_Observer *next; virtual unsigned changed(unsigned) = 0; };
template <action act> struct SELF_On final : SELF_Observer { unsigned changed(unsigned x) override { return act(x); } };
struct SELF_Subject {
    SELF_Observer *first = nullptr;
    HELPER void add(SELF_Observer &observer) { observer.next = first; first = &observer; }
    FN unsigned notify(unsigned x) { for (auto *o = first; o; o = o->next) x += o->changed(x); return x; }
};
FUNCTION {
    OWN;
    SELF_On<A> first; SELF_On<B> second; static SELF_On<C> third;
    SELF_Subject subject;
    subject.add(first); subject.add(second); subject.add(third);
    return subject.notify(x) + 1;
}

//// decorator: unbounded
struct SELF_Stream { virtual unsigned put(unsigned x) { return A(x) + 1; } };
struct SELF_Filter : SELF_Stream {
    SELF_Stream *inner;
    SELF_Filter(SELF_Stream *inner) : inner(inner) {}
    unsigned put(unsigned x) override { LOCALS(32); return inner->put(x) ^ PORT; }
};
FN unsigned SELF_send(SELF_Stream &stream, unsigned x) { return stream.put(x); }
FUNCTION {
    OWN;
    SELF_Stream uart; SELF_Filter first(&uart), second(&first), third(&second);
    return SELF_send(third, x) + SELF_send(uart, x) + B(x) + C(x);
}
