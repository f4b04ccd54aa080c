#include "base.td"
