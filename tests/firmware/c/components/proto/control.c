#include "proto.h"

#define TIMER ((volatile unsigned *)0x40000400)

/* Long cases push the targets out of the reach of tbb, so this switch uses tbh. */
#define PULSE(n) TIMER[n] = TIMER[(n) + 1] + now * (n)
#define BURST(n) PULSE(n), PULSE(n + 2), PULSE(n + 4), PULSE(n + 6), PULSE(n + 8), PULSE(n + 10)
#define TRAIN(n) BURST(n), BURST(n + 12), BURST(n + 24)

void proto_control(unsigned code, unsigned now)
{
    static unsigned sequence = 1;
    switch (code) {
    case 1: TRAIN(1); proto_text("link up\n"); break;
    case 2: TRAIN(2); proto_text("link down\n"); break;
    case 3: TRAIN(3); proto_number(sequence); break;
    case 4: TRAIN(4); sequence = 0; break;
    case 5: TRAIN(5); proto_number(now); break;
    case 6: BURST(6); proto_text("the frame was cut short\n"); break;
    case 7: proto_text("cut short\n"); break;
    default: return;
    }
    sequence++;
}
