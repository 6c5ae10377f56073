// The name by which programs written against release 0.1.0 include the compiler.
#pragma once

#include "compiler/Compile.h"
