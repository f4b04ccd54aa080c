#include "ops.h"

int main(void) { return ADD; }
