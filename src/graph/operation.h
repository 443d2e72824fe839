#pragma once

#include <memory>
#include <string>
#include <typeinfo>
#include <vector>

#include "graph/operand.h"
#include "nybble/tensor.h"

namespace nybble {

struct Memory;

/// Holds any operation. An operation is a plain struct of its arguments, with
///
///     std::string name() const;
///     std::vector<Tensor> inputs() const;                       // with or without those left out
///     void define(const Memory&, const Operand& result) const;  // what it means, plainly, in float64
///
/// One that only fusion makes needs no definition: it means what the operations that it replaced mean.
class Operation {
 public:
  Operation() = default;
  template <class Op>
    requires requires(const Op& op) { op.inputs(); } && (!std::is_same_v<Op, Operation>)
  explicit Operation(Op op) : holder_(std::make_shared<Holder<Op>>(std::move(op))) {}
  explicit operator bool() const { return holder_ != nullptr; }

  /// Null unless it is an Op.
  template <class Op>
  const Op* as() const {
    return holder_ && holder_->type() == typeid(Op) ? &static_cast<const Holder<Op>&>(*holder_).op : nullptr;
  }

  std::string name() const { return holder_->name(); }
  std::vector<Tensor> inputs() const {
    std::vector<Tensor> given = holder_->inputs();
    std::erase_if(given, [](const Tensor& tensor) { return !tensor; });
    return given;
  }
  bool is_defined() const { return holder_->is_defined(); }
  void define(const Memory& memory, const Operand& result) const { holder_->define(memory, result); }

 private:
  struct Any {
    virtual ~Any() = default;
    virtual const std::type_info& type() const = 0;
    virtual std::string name() const = 0;
    virtual std::vector<Tensor> inputs() const = 0;
    virtual bool is_defined() const = 0;
    virtual void define(const Memory& memory, const Operand& result) const = 0;
  };

  template <class Op>
  struct Holder final : Any {
    static constexpr bool kDefined = requires { &Op::define; };
    explicit Holder(Op held) : op(std::move(held)) {}
    const std::type_info& type() const override { return typeid(Op); }
    std::string name() const override { return op.name(); }
    std::vector<Tensor> inputs() const override { return op.inputs(); }
    bool is_defined() const override { return kDefined; }
    void define([[maybe_unused]] const Memory& memory, [[maybe_unused]] const Operand& result) const override {
      if constexpr (kDefined) op.define(memory, result);
    }
    Op op;
  };

  std::shared_ptr<const Any> holder_;
};

}  // namespace nybble
