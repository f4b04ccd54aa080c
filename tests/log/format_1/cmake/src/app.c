#include "table.h"
int main(void) { return SEVEN - 7; }
