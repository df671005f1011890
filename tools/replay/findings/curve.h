/* Draws hit ratio against size as SVG, for the page. Its style sheet has the colours. */
#ifndef REPLAY_FINDINGS_CURVE_H
#define REPLAY_FINDINGS_CURVE_H

#include "findings.h"

void print_curve(const struct findings *findings);

#endif
