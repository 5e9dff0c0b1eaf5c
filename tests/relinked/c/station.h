/* A weather station, written to hold each way in which C code comes by an address. */
struct reading { short celsius; unsigned char humidity, wind; };

extern struct reading history[48];
extern unsigned taken;

void print(const char *text);
void print_number(unsigned number);
void sample(void);
unsigned checksum(const void *start, const void *end);
int run_command(const char *line);
void report(unsigned style);
