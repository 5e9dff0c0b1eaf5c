// Compiled twice. Only the unit with KEY describes Driver, since only it holds the vtable.
template <class T, int N> struct Array { T elements[N]; };
struct Named { char name[10]; static int made; };
struct Driver { virtual void poll(); char fifo[32]; };
struct Shared { int counter; };

#ifdef KEY
void Driver::poll() {}
#else
namespace board {
struct Uart : Named { short baud; Array<char, 64> tx; Driver driver; void (Driver::*hook)(); };
struct Diamond : virtual Shared { int own; };
Uart uart;
Diamond diamond;
static_assert(sizeof uart == 120 && sizeof diamond == 12, "");
}
void *volatile sink;
extern "C" void _start() { sink = &board::uart; sink = &board::diamond; }
#endif
