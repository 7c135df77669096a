// SPDX-License-Identifier: MIT
/* Prints 6, from C++. */
#include <iostream>
#include <libtensor/tensor.h>

int main()
{
	lt_tensor *ones = lt_ones(LT_SHAPE(2, 3), LT_F32, LT_PLACE(.device = "cpu"));
	float sum;

	if (lt_item(lt_sum(ones, LT_ALL_AXES, false), LT_F32, &sum))
		return 1;
	std::cout << sum << '\n';
}
