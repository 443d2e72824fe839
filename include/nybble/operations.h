// The operations. Each checks its arguments and throws an Error that names it and their shapes.
#pragma once

#include "nybble/operations/attention.h"
#include "nybble/operations/convolutions.h"
#include "nybble/operations/copies.h"
#include "nybble/operations/elementwise.h"
#include "nybble/operations/frequencies.h"
#include "nybble/operations/gates.h"
#include "nybble/operations/norms.h"
#include "nybble/operations/optimizers.h"
#include "nybble/operations/products.h"
#include "nybble/operations/recurrent.h"
#include "nybble/operations/reductions.h"
#include "nybble/operations/shaping.h"
