// The operations. Each checks its arguments and throws an Error that names it and their shapes.
#pragma once

#include "nybble/operations/attention.h"
#include "nybble/operations/copies.h"
#include "nybble/operations/elementwise.h"
#include "nybble/operations/norms.h"
#include "nybble/operations/products.h"
