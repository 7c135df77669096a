/* SPDX-License-Identifier: MIT */
/* Reading the types of a model's inputs and outputs. */
#include "onnx/read/reader.h"

static lt_status read_port_shape(struct reader *reader, struct span span, lt_model_port *port)
{
	onnx_Shape shape;

	TRY(READ(reader, span, Shape, &shape));
	if (shape.dims.count > LT_MAX_RANK)
		return note_missing(reader, "tensors of over %d axes", LT_MAX_RANK);
	port->shape.ndim = (int)shape.dims.count;
	for (int i = 0; i < port->shape.ndim; i++) {
		onnx_Dim dim;

		TRY(READ(reader, span_at(&shape.dims, i), Dim, &dim));
		port->shape.dims[i] = dim.extent.count ? max64(integer_in(&dim.extent), -1) : -1;
		port->dim_names[i] = read_text(reader, &dim.name);
		if (!port->dim_names[i])
			return failed();
	}
	return LT_OK;
}

static const char *other_kind(const onnx_Type *type)
{
	if (type->sequence.count || type->map.count)
		return type->map.count ? "maps" : "sequences";
	if (type->maybe.count || type->sparse.count)
		return type->maybe.count ? "optional values" : "sparse tensors";
	return type->opaque.count ? "opaque values" : NULL;
}

lt_status read_port(struct reader *reader, struct span span, lt_model_port *port)
{
	onnx_TensorType tensor;
	onnx_Port message;
	onnx_Type type;

	TRY(READ(reader, span, Port, &message));
	TRY(READ(reader, span_of(&message.type), Type, &type));
	TRY(READ(reader, span_of(&type.tensor), TensorType, &tensor));
	*port = (lt_model_port){ read_text(reader, &message.name), .shape.ndim = -1 };
	if (!port->name)
		return failed();
	for (int i = 0; i < LT_MAX_RANK; i++)
		port->dim_names[i] = "";
	if (other_kind(&type))
		return note_missing(reader, "%s as inputs or outputs", other_kind(&type));
	if (integer_in(&tensor.type))
		TRY(read_dtype(reader, integer_in(&tensor.type), &port->dtype));
	return tensor.shape.count ? read_port_shape(reader, span_of(&tensor.shape), port) : LT_OK;
}
