/* SPDX-License-Identifier: MIT */
/*
 * Rewrites SPIR-V to forbid the driver to fuse or reorder float operations, and to request each
 * part of IEEE 754 that the device offers. GLSL cannot do this: `precise` covers only one variable,
 * and glslang applies an execution mode to only one float width.
 */
#include "vulkan/strict.h"

#include <stdio.h>

#include "core/memory_file.h"

/* These numbers come from the SPIR-V specification. */
enum {
	HEADER_WORDS = 5,
	EXT_INST = 12,
	ENTRY_POINT = 15,
	EXECUTION_MODE = 16,
	CAPABILITY = 17,
	TYPE_FLOAT = 22,
	DECORATE = 71,
	FIRST_CONVERSION = 109,
	LAST_CONVERSION = 112,
	F_CONVERT = 115,
	F_NEGATE = 127,
	F_ADD = 129,
	F_SUB = 131,
	F_MUL = 133,
	F_DIV = 136,
	GLSL_FMA = 50,
	FLOAT64_CAPABILITY = 10,
	NO_CONTRACTION = 42,
	DENORM_PRESERVE = 4459,
	SIGNED_ZERO_INF_NAN_PRESERVE = 4461,
	ROUNDING_MODE_RTE = 4462,
	MODE_TO_CAPABILITY = 5,
};

struct mode {
	uint32_t name;
	bool for_f32, for_f64;
};

#define MODES 3

#define FOR_EACH_INSTRUCTION(at, module)                                           \
	for (const uint32_t *at = (const uint32_t *)(module)->data + HEADER_WORDS; \
	     (const char *)at < (const char *)(module)->data + (module)->bytes; at += *at >> 16)

#define WRITE(out, opcode, ...)                                                              \
	fwrite((uint32_t[]){ (1 + ARRAY_SIZE(((uint32_t[]){ __VA_ARGS__ }))) << 16 | opcode, \
			     __VA_ARGS__ },                                                  \
	       sizeof(uint32_t), 1 + ARRAY_SIZE(((uint32_t[]){ __VA_ARGS__ })), out)

static uint32_t opcode_of(const uint32_t *instruction)
{
	return *instruction & 0xffff;
}

/* Conversions are decorated too, or Mesa would drop one that is followed by its inverse. */
static bool is_conversion(const uint32_t *instruction)
{
	uint32_t opcode = opcode_of(instruction);

	return (opcode >= FIRST_CONVERSION && opcode <= LAST_CONVERSION) || opcode == F_CONVERT;
}

static bool is_arithmetic(const uint32_t *instruction)
{
	uint32_t opcode = opcode_of(instruction);

	return opcode == F_NEGATE || opcode == F_ADD || opcode == F_SUB || opcode == F_MUL ||
	       opcode == F_DIV || (opcode == EXT_INST && instruction[4] == GLSL_FMA);
}

/*
 * If the device cannot control the float widths independently, a mode is set for both or for
 * neither.
 */
static struct mode mode_of(uint32_t name, bool for_f32, bool for_f64,
			   VkShaderFloatControlsIndependence independence)
{
	if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE)
		for_f32 = for_f64 = for_f32 && for_f64;
	return (struct mode){ name, for_f32, for_f64 };
}

static void write_modes(FILE *out, const struct binary *module, const struct mode *modes,
			uint32_t entry_point)
{
	FOR_EACH_INSTRUCTION(at, module)
		for (int i = 0; opcode_of(at) == TYPE_FLOAT && i < MODES; i++)
			if (at[2] == 32 ? modes[i].for_f32 : modes[i].for_f64)
				WRITE(out, EXECUTION_MODE, entry_point, modes[i].name, at[2]);
}

static void write_decorations(FILE *out, const struct binary *module)
{
	FOR_EACH_INSTRUCTION(at, module)
		if (is_arithmetic(at) || is_conversion(at))
			WRITE(out, DECORATE, at[2], NO_CONTRACTION);
}

/*
 * A module's sections have a fixed order, so each new instruction goes beside one of its own kind.
 */
static void write_module(FILE *out, const struct binary *module, const struct mode *modes)
{
	bool is_decorated = false;

	fwrite(module->data, sizeof(uint32_t), HEADER_WORDS, out);
	for (int i = 0; i < MODES; i++)
		if (modes[i].for_f32 || modes[i].for_f64)
			WRITE(out, CAPABILITY, modes[i].name + MODE_TO_CAPABILITY);
	FOR_EACH_INSTRUCTION(at, module) {
		fwrite(at, sizeof(*at), *at >> 16, out);
		if (opcode_of(at) == ENTRY_POINT)
			write_modes(out, module, modes, at[2]);
		if (opcode_of(at) == DECORATE && !is_decorated) {
			write_decorations(out, module);
			is_decorated = true;
		}
	}
}

struct binary spirv_make_strict(const struct binary *module,
				const VkPhysicalDeviceFloatControlsProperties *offer)
{
	const struct mode modes[MODES] = {
		{ SIGNED_ZERO_INF_NAN_PRESERVE, offer->shaderSignedZeroInfNanPreserveFloat32,
		  offer->shaderSignedZeroInfNanPreserveFloat64 },
		mode_of(DENORM_PRESERVE, offer->shaderDenormPreserveFloat32,
			offer->shaderDenormPreserveFloat64, offer->denormBehaviorIndependence),
		mode_of(ROUNDING_MODE_RTE, offer->shaderRoundingModeRTEFloat32,
			offer->shaderRoundingModeRTEFloat64, offer->roundingModeIndependence),
	};
	struct memory_file strict;
	FILE *out = memory_file_open(&strict);

	if (!out)
		return (struct binary){ 0 };
	write_module(out, module, modes);
	if (!memory_file_close(&strict, out))
		return (struct binary){ 0 };
	return (struct binary){ strict.data, strict.bytes };
}

bool spirv_needs_f64(const struct binary *module)
{
	FOR_EACH_INSTRUCTION(at, module)
		if (opcode_of(at) == CAPABILITY && at[1] == FLOAT64_CAPABILITY)
			return true;
	return false;
}
