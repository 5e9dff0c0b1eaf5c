#pragma once

unsigned proto_receive(void);
const char *proto_line(void);
void proto_send(const char *bytes, unsigned length);
void proto_text(const char *text);
void proto_number(int value);
void proto_control(unsigned code, unsigned now);
